// The card that describes the selected box.

/** `place` is what was asked for, if the box was reached by a name. A place without a box has only its note. */
function describe(box, place, boxes, device, actions) {
  const title = !box ? place.type : box.children ? box.title : box.type;
  return [
    html(
      "div",
      { class: "top" },
      html("h3", {}, title),
      html("button", { class: "close", "aria-label": "Close", title: "Close (Esc)", onclick: actions.close }, "\u00d7"),
    ),
    place?.note && html("p", { class: "explanation" }, nameAsCode(place.name), ` (${place.type}) ${place.note}`),
    box && [faults(box, actions), facts(box, device), operands(box, boxes, actions)],
  ];
}

function faults(box, { choose }) {
  const members = opsIn(box);
  const findings = [...new Set(members.flatMap((op) => op.findings))];
  findings.sort((one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity));
  const isSaid = (reason) => findings.some((finding) => finding.message.includes(reason));
  const reasons = [...new Set(members.map((op) => op.reason))].filter((reason) => reason && !isSaid(reason));
  const showFinding = (finding) =>
    html(
      "div",
      { class: `fault ${finding.severity}` },
      link(() => choose(finding), `${finding.severity}${DOT}${finding.rule}`, "toned"),
      html("p", {}, prose(finding.message)),
      !box.children && finding.remedy && html("small", {}, prose(`Remedy: ${finding.remedy}`)),
    );
  const showConstant = ({ tensor, remark }) => [
    nameAsCode(tensor.name),
    html("small", {}, html("b", {}, tensor.type), remark && `, ${remark}`),
  ];
  return [
    listed("Findings", findings, showFinding),
    listed(box.kind === "cpu" ? "Why it is on the CPU" : "Why", reasons, (reason) => reason),
    listed("Constant inputs", box.constants ?? [], showConstant),
  ];
}

function facts(box, device) {
  const side = box.partition ? `the ${device}, partition ${box.partition}` : "the CPU";
  const rows = [
    [isEnd(box) ? box.kind : "node", !box.children && (box.name ? nameAsCode(box.name) : "added by the runtime")],
    ["holds", box.children && `${count(box.size, "op")}: ${box.types}`],
    ["module", box.module && breakable(box.module)],
    ["runs on", !box.children && !isEnd(box) && `${side}${box.kind === "unknown" ? ", if it is supported" : ""}`],
    ...(box.facts ?? []),
    ["compute", !isEnd(box) && box.share],
    ["time", box.time && `${percent(box.time)} of the ${device}'s, estimated`],
  ];
  return [html("h4", {}, "About"), html("dl", {}, labelledRows(rows.filter(([, text]) => text)))];
}

function operands(box, boxes, { follow, fold }) {
  const { entering, leaving } = boxes.traffic(box);
  const copied = (tensor) => html("b", { class: "toned copy" }, ` copied, ${totalSize([tensor])}`);
  const showEdge = (end) => (edge) => [
    link(() => follow(edge[end]), nameAsCode(edge.tensor.name)),
    html("small", {}, edge.tensor.type, edge.crosses && copied(edge.tensor)),
  ];
  return [
    listed("Reads", entering, showEdge("source")),
    listed("Writes", leaving, showEdge("target")),
    listed("Inside", lineage(box).slice(1), (group) => link(() => fold(group), group.title)),
    listed("Also stands for", box.others ?? [], (name) => nameAsCode(name)),
  ];
}
