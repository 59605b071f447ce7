// Hands the boxes on show to dagre.

const GROUP_SIZE = { width: 300, height: 62 };
const OP_SIZE = { width: 176, height: 42 };
const LABEL_CHARACTER_WIDTH = 6.4;
const MOST_REGIONS_SKIPPED = 1;

/** Gives every box a `frame`, and every link `points` unless it is `long`. Returns the size of the whole. */
function layOut(boxes, links) {
  const graph = new dagre.graphlib.Graph({ compound: true });
  graph.setGraph({ nodesep: 22, edgesep: 22, ranksep: 36, marginx: 24, marginy: 24 });
  for (const box of boxes) {
    graph.setNode(box.id, box.open ? {} : { ...(box.children ? GROUP_SIZE : OP_SIZE) });
    if (box.parent) graph.setParent(box.id, box.parent.id);
  }
  markLong(links);
  const routed = links.filter((link) => !link.long);
  for (const link of routed) {
    const width = copiesLabel(link.copies).length * LABEL_CHARACTER_WIDTH;
    const room = link.copies.length ? { width, height: 12 } : {};
    graph.setEdge(link.source.id, link.target.id, { ...room, labelpos: "c" });
  }
  dagre.layout(graph);
  for (const box of boxes) {
    const { x, y, width, height } = graph.node(box.id);
    box.frame = { x: x - width / 2, y: y - height / 2, width, height };
  }
  for (const link of routed) {
    const { points, x, y } = graph.edge(link.source.id, link.target.id);
    Object.assign(link, { points, labelAt: { x, y } });
  }
  return { x: 0, y: 0, width: graph.graph().width, height: graph.graph().height };
}

/** A mask that every layer reads would widen the picture by a lane for each, so such links stay out of the layout. */
function markLong(links) {
  const span = (link) => Math.abs(link.target.region - link.source.region);
  const [left, reached] = [new Set(), new Set()];
  for (const link of [...links].sort((one, other) => span(one) - span(other))) {
    // Each box keeps its shortest way in and out, or it would float off.
    const needed = !left.has(link.source) || !reached.has(link.target);
    link.long = !needed && span(link) > MOST_REGIONS_SKIPPED + 1;
    left.add(link.source);
    reached.add(link.target);
  }
}

const copiesLabel = (copies) => (copies.length > 1 ? `${copies.length} copies, ` : "") + totalSize(copies);
