// Builds elements. Strings always become text nodes, so nothing from a model is ever parsed as markup.

const DOT = " \u00b7 ";
const MORE_AT_ONCE = 200;

const byId = (id) => document.getElementById(id);

/** Whether the panes lie below one another, so that the page itself scrolls. */
const isStacked = () => getComputedStyle(document.querySelector("main")).display === "block";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (name === "style") Object.assign(element.style, value); // the page's policy forbids the attribute
    else if (value !== null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

const link = (onclick, content, kind = "") => html("button", { class: `link ${kind}`, onclick }, content);

/** A long name that breaks between its parts, rather than in the middle of a word. */
const breakable = (name) =>
  name.split(/(?<=[^/:][/._]|::)(?=[a-z]\w)/i).map((part, at) => [at > 0 && html("wbr", {}), part]);

const nameAsCode = (name) => html("code", {}, breakable(name));

/** A sentence whose lines may break inside a long name, and never inside a flag. */
function prose(text) {
  const special = (word) => (/^--[\w=-]+$/.test(word) ? html("code", { class: "flag" }, word) : breakable(word));
  const parts = text.split(/(?<![\w-])(--[a-z][a-z-]*[a-z](?:=\w+)?|\S{24,})/);
  return parts.map((part, at) => (at % 2 ? special(part) : part));
}

/** The terms and descriptions of a `dl`. Rows with the same label share one term. */
const labelledRows = (rows) =>
  rows.map(([label, text], at) => [
    label !== rows[at - 1]?.[0] && html("dt", {}, label),
    html("dd", {}, typeof text === "string" ? prose(text) : text),
  ]);

/** Puts the first few items into `parent`. Returns the button that adds the rest, if any are left. */
function showFirst(parent, items, show, most) {
  let shown = 0;
  const extend = (length) => {
    parent.append(...items.slice(shown, length).map(show));
    shown = Math.min(length, items.length);
    more.textContent = `and ${number(items.length - shown)} more`;
    more.hidden = shown === items.length;
  };
  const showMore = () => {
    const first = shown;
    extend(shown + MORE_AT_ONCE);
    const added = parent.children[first];
    (added.querySelector("a, button") ?? Object.assign(added, { tabIndex: -1 })).focus();
  };
  const more = link(showMore, "", "more");
  extend(items.length === most + 1 ? items.length : most);
  return !more.hidden && more;
}

/** A heading over a short list, or nothing if the list is empty. */
function listed(heading, items, show, most = 4) {
  const list = html("ul", { class: "list" });
  const more = showFirst(list, items, (item) => html("li", {}, show(item)), most);
  return items.length > 0 && [html("h4", {}, heading), list, more];
}

const number = (value) => value.toLocaleString("en");

const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

const percent = (share) =>
  share > 0 && share < 0.005 ? "<1%" : share >= 0.995 && share < 0.999999 ? ">99%" : `${Math.round(share * 100)}%`;

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}
