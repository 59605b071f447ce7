// Turns laid-out boxes and links into SVG.

const SEVERITIES = ["error", "warning", "note"];
const INSET = 11;
const LEAST_TIME = 0.005;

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
    !box.open && box.time >= LEAST_TIME && timeBar(box),
    !box.open && box.severity && severityBadge(box),
  );
}

const label = (className, x, y, text) => svg("text", { class: className, x, y }, text);

const ruler = document.createElement("canvas").getContext("2d");
const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const [TITLE_FONT, CAPTION_FONT] = [`600 13px ${FONT_FAMILY}`, `11px ${FONT_FAMILY}`];

const widthOf = (text, font) => Object.assign(ruler, { font }).measureText(text).width;

/** Shortens a text to so many pixels, with `cut` saying which of its characters stay. */
function shortened(text, font, room, cut) {
  let [length, shown] = [text.length, text];
  for (let width = widthOf(shown, font); width > room && length > 0; width = widthOf(shown, font)) {
    length = Math.min(length - 1, Math.floor((length * room) / width));
    shown = length > 0 ? cut(length) : "";
  }
  return shown;
}

const keepStart = (text, font, room) => shortened(text, font, room, (length) => `${text.slice(0, length)}\u2026`);

const keepEnd = (text, font, room) =>
  shortened(text, font, room, (length) => `\u2026${text.slice(-length).replace(/^\./, "")}`);

function opFace(op) {
  const [title, caption] = isEnd(op) ? [op.name, op.type] : [op.type, op.name || "added by the runtime"];
  const [middle, room] = [op.frame.width / 2, op.frame.width - 2 * INSET];
  const time = op.time >= LEAST_TIME ? `${DOT}${percent(op.time)}` : "";
  const short = keepStart(title, TITLE_FONT, room - widthOf(time, TITLE_FONT));
  const heading = [short, time && svg("tspan", { class: "time" }, time)];
  return [label("title", middle, 18, heading), label("caption", middle, 32, keepEnd(caption, CAPTION_FONT, room))];
}

function closedGroupFace(group) {
  const room = group.frame.width - 2 * INSET;
  const share = group.time ? `${percent(group.time)} of the time` : `${group.share} of compute`;
  const figures = isEnd(group) ? "" : `${count(group.size, "op")}${DOT}${share}`;
  const module = group.title.startsWith(group.module) ? "" : group.module;
  const place = keepEnd(module, CAPTION_FONT, room - widthOf(figures + DOT, CAPTION_FONT));
  const copied = group.copies.length ? `${totalSize(group.copies)} copied inside` : "";
  return [
    label("title", INSET, 20, `\u25b8 ${keepEnd(group.title, TITLE_FONT, room - 2 * INSET)}`),
    label("caption", INSET, 37, keepStart(group.types, CAPTION_FONT, room - widthOf(copied, TITLE_FONT))),
    copied && label("copied inside", INSET + room, 37, copied),
    label("caption faint", INSET, 52, [figures, place].filter(Boolean).join(DOT)),
  ];
}

function openGroupFace(group) {
  const { width } = group.frame;
  return [
    svg("rect", { class: "handle", width, height: 18, rx: 7 }),
    label("title", 8, 13, `\u25be ${keepEnd(group.title, TITLE_FONT, width - 2 * INSET)}`),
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
