// Turns laid-out boxes and links into SVG.

const SEVERITIES = ["error", "warning", "note"];

function drawBox(box, activate) {
  const { x, y, width, height } = box.frame;
  const shape = box.open ? "open" : box.children ? "closed" : "op";
  const attributes = {
    id: box.id,
    class: `box ${shape} ${box.kind}`,
    transform: `translate(${x} ${y})`,
    role: "button",
    tabindex: 0,
    onclick: () => activate(box),
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      activate(box);
    },
  };
  if (box.children) attributes["aria-expanded"] = box.open;
  return svg(
    "g",
    attributes,
    svg("title", {}, box.children ? `${box.title}: ${count(box.size, "op")}` : `${box.type} ${box.name}`),
    svg("rect", { class: "body", width, height, rx: shape === "op" && isEnd(box) ? height / 2 : 7 }),
    { open: openGroupFace, closed: closedGroupFace, op: opFace }[shape](box),
    !box.open && box.time > 0 && timeBar(box),
    !box.open && box.copies.length > 0 && label("copied inside", width - 10, 37, `${totalSize(box.copies)} copied inside`),
    !box.open && box.severity && severityBadge(box),
  );
}

const label = (className, x, y, text) => svg("text", { class: className, x, y }, text);

function opFace(op) {
  const [title, caption] = isEnd(op) ? [op.name, op.type] : [op.type, op.name || "added by the runtime"];
  const middle = op.frame.width / 2;
  const time = op.time >= 0.005 ? `${DOT}${percent(op.time)}` : "";
  const heading = [keepStart(title, 21 - time.length), time && svg("tspan", { class: "time" }, time)];
  return [label("title", middle, 18, heading), label("caption", middle, 33, keepEnd(caption, 27))];
}

function closedGroupFace(group) {
  const module = group.title.startsWith(group.module) ? "" : group.module;
  const share = group.time ? `${percent(group.time)} of the time` : `${group.share} of compute`;
  const figures = isEnd(group) ? "" : `${count(group.size, "op")}${DOT}${share}`;
  return [
    label("title", 12, 20, `\u25b8 ${keepEnd(group.title, 34)}`),
    label("caption", 12, 37, keepStart(group.types, group.copies.length ? 22 : 48)),
    label("caption faint", 12, 52, [figures, keepEnd(module, 45 - figures.length)].filter(Boolean).join(DOT)),
  ];
}

function openGroupFace(group) {
  const { width } = group.frame;
  return [
    svg("rect", { class: "handle", width, height: 18, rx: 7 }),
    label("title", 8, 13, `\u25be ${keepEnd(group.title, Math.floor(width / 7) - 4)}`),
  ];
}

/** As long as the box when it takes all the time. */
function timeBar({ time, frame }) {
  const width = (frame.width - 12) * time;
  return svg("rect", { class: "time", x: 6, y: frame.height - 5, width: Math.max(2, width), height: 3.5, rx: 1.5 });
}

function severityBadge({ severity, frame }) {
  return svg(
    "g",
    { class: `badge ${severity}`, transform: `translate(${frame.width - 3} 3)` },
    svg("circle", { r: 8 }),
    label("", 0, 4, severity === "note" ? "i" : "!"),
  );
}

function drawLink(link) {
  const lines = [...link.tensors].slice(0, 12).map((tensor) => `${tensor.name}: ${tensor.type}`);
  const { copies, crosses, long } = link;
  if (crosses && !copies.length) lines.push("Another edge has copied this already.");
  return svg(
    "g",
    { class: `edge${crosses ? " crossing" : ""}${long ? " long" : ""}` },
    svg("title", {}, lines.join("\n")),
    svg("path", { d: long ? arc(link.source.frame, link.target.frame) : curve(link.points) }),
    copies.length > 0 && !long && label("copied", link.labelAt.x, link.labelAt.y + 4, copiesLabel(copies)),
  );
}

/** Long edges have no room of their own, so those that reach one box share a label beside it. */
function drawLongLabels(links) {
  const copying = links.filter((link) => link.long && link.copies.length);
  return [...Map.groupBy(copying, (link) => link.target)].map(([{ frame }, arriving]) => {
    const copies = arriving.flatMap((link) => link.copies);
    return label("copied long", frame.x - 12, frame.y + frame.height / 2 + 14, copiesLabel(copies));
  });
}

function curve([first, ...rest]) {
  const last = rest.at(-1);
  const bends = rest.slice(0, -1).map((point, at) => {
    const next = rest[at + 1];
    return `Q${point.x} ${point.y} ${(point.x + next.x) / 2} ${(point.y + next.y) / 2}`;
  });
  return `M${first.x} ${first.y}${bends.join("")}L${last.x} ${last.y}`;
}

/** A bow from the left side of one frame to that of another. */
function arc(from, to) {
  const [start, end] = [from.y + from.height / 2, to.y + to.height / 2];
  const bow = Math.min(from.x, to.x) - 30 - 4 * Math.sqrt(Math.abs(end - start));
  return `M${from.x} ${start}C${bow} ${start} ${bow} ${end} ${to.x} ${end}`;
}

/** The top level as a strip, each region as wide as it has ops. */
function drawRibbon(regions, activate) {
  return regions.map((region) => {
    const title = `${region.title}: ${count(region.size, "op")}, ${region.share} of compute`;
    const piece = html("button", { class: region.kind, title, tabindex: -1, onclick: () => activate(region) });
    piece.style.flexGrow = region.size;
    return piece;
  });
}
