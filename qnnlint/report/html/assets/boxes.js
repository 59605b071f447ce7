// The tree of boxes, and which of them are open. A box is an op, or a group of boxes.

const MOST_BOXES_AT_FIRST = 60;
const MOST_OPS_OF_A_SMALL_MODEL = 24;
const MOST_OPS_OF_AN_OPEN_ISLAND = 3;

class Boxes {
  constructor(graph) {
    this.ops = [];
    this.all = [];
    this.top = graph.boxes.map((box, region) => this.#adopt(box, null, region, graph.ops));
    this.regions = this.top.filter((box) => !isEnd(box));
    this.names = new Names(graph, this.ops);
    const { tensors } = this.names;
    for (const op of this.ops) op.constants = op.constants.map(([at, remark]) => ({ tensor: tensors[at], remark }));
    this.edges = graph.edges.map(([source, target, tensor, crosses, copies]) => ({
      source: this.ops[source],
      target: this.ops[target],
      tensor: tensors[tensor],
      crosses,
      copies: Array(copies).fill(tensors[tensor]),
    }));
    this.reset();
  }

  #adopt(data, parent, region, ops) {
    const isOp = typeof data === "number";
    const box = { ...(isOp ? ops[data] : data), id: `box-${this.all.length}`, parent, region, size: 1, open: false };
    this.all.push(box);
    if (isOp) {
      this.ops[data] = box;
    } else {
      box.children = data.children.map((child) => this.#adopt(child, box, region, ops));
      box.size = box.children.reduce((sum, child) => sum + child.size, 0);
      box.time = box.children.reduce((sum, child) => sum + (child.time ?? 0), 0);
    }
    return box;
  }

  /** A small model is shown whole. In any other, only a sole region is open, or the smallest islands if few. */
  reset() {
    const small = this.ops.length <= MOST_OPS_OF_A_SMALL_MODEL;
    const islands = this.top.filter((box) => box.kind === "cpu" && box.size <= MOST_OPS_OF_AN_OPEN_ISLAND);
    const roomy = islands.reduce((sum, island) => sum + island.size, this.top.length) <= MOST_BOXES_AT_FIRST;
    for (const box of this.all) box.open = small && Boolean(box.children);
    for (const island of roomy ? islands : []) island.open = true;
    if (this.regions.length === 1) this.regions[0].open = true;
  }

  reveal(box) {
    for (const group of lineage(box).slice(1)) group.open = true;
  }

  /** Every box on show, each group before its children. */
  shown(boxes = this.top) {
    return boxes.flatMap((box) => (box.open ? [box, ...this.shown(box.children)] : [box]));
  }

  /** One link for each pair of closed boxes that tensors pass between. A box keeps the `copies` made within it. */
  links() {
    const links = new Map();
    for (const box of this.all) box.copies = [];
    for (const edge of this.edges) {
      const [source, target] = [standIn(edge.source), standIn(edge.target)];
      const key = `${source.id} ${target.id}`;
      if (source === target) {
        source.copies.push(...edge.copies);
        continue;
      }
      if (!links.has(key)) links.set(key, { source, target, tensors: new Set(), crosses: false, copies: [] });
      const link = links.get(key);
      link.tensors.add(edge.tensor);
      link.copies.push(...edge.copies);
      link.crosses ||= edge.crosses;
    }
    return [...links.values()];
  }

  /** The edges that enter and leave a box, one for each tensor. */
  traffic(box) {
    const [entering, leaving] = [new Map(), new Map()];
    for (const edge of this.edges) {
      const [from, to] = [holds(box, edge.source), holds(box, edge.target)];
      const side = from ? leaving : entering;
      if (from !== to && (edge.crosses || !side.has(edge.tensor))) side.set(edge.tensor, edge);
    }
    return { entering: [...entering.values()], leaving: [...leaving.values()] };
  }
}

/** The box, then the groups around it from the inside out. */
const lineage = (box) => (box ? [box, ...lineage(box.parent)] : []);

const holds = (group, box) => box !== null && (box === group || holds(group, box.parent));

const opsIn = (box) => (box.children ? box.children.flatMap(opsIn) : [box]);

/** The box on show that stands for an op. */
const standIn = (op) => lineage(op).findLast((box) => !box.open);

const isEnd = (box) => box.kind === "input" || box.kind === "output";

/** A tensor is listed once for each time that it is copied. */
function totalSize(copies) {
  const known = copies.filter((tensor) => tensor.bytes !== null);
  if (!known.length) return "dynamic size";
  const size = byteSize(known.reduce((sum, tensor) => sum + tensor.bytes, 0));
  return known.length < copies.length ? `${size}+` : size;
}
