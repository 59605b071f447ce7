// The card that describes the selected box.

function describe(box, boxes, device, { visit, fold, choose, close }) {
  const { entering, leaving } = boxes.traffic(box);
  const members = new Set(opsIn(box));
  const findings = [...new Set([...members].flatMap((op) => op.findings))];
  const reasons = new Set([...members].map((op) => op.reason).filter(Boolean));
  const side = box.partition ? `the ${device}, partition ${box.partition}` : "the CPU";
  const facts = [
    [isEnd(box) ? box.kind : "node", box.children ? "" : box.name || "added by the runtime"],
    ["holds", box.children && `${count(box.size, "op")}: ${box.types}`],
    ["module", box.module],
    ["runs on", !box.children && !isEnd(box) && `${side}${box.kind === "unknown" ? ", if it is supported" : ""}`],
    ["compute", !isEnd(box) && box.share],
  ];
  const showEdge = (end) => (edge) => [
    html("button", { class: "link", onclick: () => visit(edge[end]) }, edge.tensor.name),
    html("small", {}, edge.tensor.type, edge.crosses && html("b", {}, `copied, ${totalSize(new Set([edge.tensor]))}`)),
  ];
  const showFinding = (finding) =>
    html("button", { class: `link ${finding.severity}`, onclick: () => choose(finding) }, finding.rule);
  const showGroup = (group) =>
    html("button", { class: "link", title: "Close this box", onclick: () => fold(group) }, group.title);
  return [
    html("button", { class: "close", "aria-label": "Close", onclick: close }, "\u00d7"),
    html("h2", {}, box.children ? box.title : box.type),
    html("dl", {}, labelledRows(facts.filter(([, text]) => text))),
    listed("Why", [...reasons], (reason) => reason),
    listed("Findings", findings, showFinding),
    listed("Reads", entering, showEdge("source")),
    listed("Writes", leaving, showEdge("target")),
    listed("Inside", lineage(box).slice(1), showGroup),
    listed("Also stands for", box.others ?? [], (name) => html("code", {}, name)),
  ];
}

const listed = (heading, items, show) => items.length > 0 && [html("h3", {}, heading), shortList(items, show, 4)];
