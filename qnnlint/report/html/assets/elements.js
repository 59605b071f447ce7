// Builds elements. Strings always become text nodes, so nothing from a model is ever parsed as markup.

const DOT = " \u00b7 ";

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, children) {
  element.replaceChildren();
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

/** The terms and descriptions of a `dl`. A row without a label is a command. */
const labelledRows = (rows) =>
  rows.map(([label, text]) => [html("dt", {}, label), html("dd", {}, label ? text : html("code", {}, text))]);

/** A list that shows its first few items, and the rest on request. */
function shortList(items, show, most = 6) {
  const list = html("ul", { class: "list" });
  const extend = (length) => {
    const rest = items.length - length;
    const more = () => {
      extend(length + 200);
      list.children[length].querySelector("button")?.focus();
    };
    fill(list, [
      items.slice(0, length).map((item) => html("li", {}, show(item))),
      rest > 0 && html("li", {}, html("button", { class: "link more", onclick: more }, `and ${number(rest)} more`)),
    ]);
  };
  extend(most);
  return list;
}

const number = (value) => value.toLocaleString("en");

const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

const keepStart = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}\u2026` : text);

const keepEnd = (text, most) => (text.length > most ? `\u2026${text.slice(1 - most).replace(/^\./, "")}` : text);
