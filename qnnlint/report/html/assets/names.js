// Finds nodes and tensors by name. A place is `{name, type, kind, op, note}`; its `op` is null if nothing is drawn.

/** Without case, and without the spaces and line breaks that copying from a terminal brings. */
const folded = (text) => text.toLowerCase().replace(/[\s\u200b]+/g, "");

class Names {
  #byName = { node: new Map(), tensor: new Map() };
  #searched;

  constructor(graph, ops) {
    this.ops = ops;
    const place = (kind) => ([name, type, op, note, bytes]) => {
      const found = { kind, name, type, op: ops[op] ?? null, note: graph.notes[note], bytes };
      if (!this.#byName[kind].has(name)) this.#byName[kind].set(name, found);
      return found;
    };
    this.nodes = graph.nodes.map(place("node"));
    this.tensors = graph.tensors.map(place("tensor"));
  }

  find(kind, name) {
    return this.#byName[kind].get(name);
  }

  /** The best matches first, and each box once. A node that was optimised away is a match of its own. */
  search(text) {
    const [exact, wanted] = [text.trim(), folded(text)];
    if (!wanted) return [];
    const drawn = this.ops.filter((op) => !isEnd(op)).map((op) => ({ ...op, kind: "node", op, note: "" }));
    this.#searched ??= [...drawn, ...this.nodes, ...this.tensors].map((place) => ({
      place,
      name: folded(place.name),
      type: place.kind === "node" ? folded(place.type) : "",
      module: folded(place.module ?? ""),
    }));
    const rank = ({ place, name, type, module }) =>
      [
        place.name === exact,
        name === wanted,
        type === wanted,
        place.kind === "node" && name.endsWith(wanted),
        place.kind === "node" && [name, type, module].some((word) => word.includes(wanted)),
        name.includes(wanted),
      ].indexOf(true);
    const matches = this.#searched.map((entry) => [rank(entry), entry.place]).filter(([order]) => order >= 0);
    matches.sort(([one], [other]) => one - other);
    // A tensor that is named after its node says nothing new once the node is found.
    const ofNodes = new Set(matches.filter(([, place]) => place.kind === "node").map(([, place]) => place.op));
    const isExact = ([order]) => order < 2;
    const isNew = (match) => isExact(match) || match[1].kind === "node" || !ofNodes.has(match[1].op);
    const key = (match) => {
      const [, place] = match;
      if (place.kind === "tensor" && isExact(match)) return `${place.name} ${place.op?.id}`;
      return isGone(place) ? place : (place.op ?? place);
    };
    return distinct(matches.filter(isNew), key).map(([, place]) => place);
  }
}

const isGone = (place) => place.kind === "node" && !(place.op && standsFor(place.op, place.name));

const standsFor = (op, name) => op.name === name || Boolean(op.others?.includes(name));

/** The first of each set of items that share a key. */
function distinct(items, key) {
  const seen = new Set();
  return items.filter((item) => !seen.has(key(item)) && seen.add(key(item)));
}
