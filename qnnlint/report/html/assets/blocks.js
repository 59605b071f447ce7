// Draws tables, charts and lists of facts.

const MOST_ROWS_AT_FIRST = 10;

/** `links.place` gives the action that goes to a node or tensor, if it has a place; `links.result` gives an address. */
function drawBlock(block, links) {
  const body = { table: drawTable, chart: drawChart, facts: drawFacts }[block.kind](block, links);
  const caption = block.caption && html("p", { class: "caption" }, prose(block.caption));
  const heading = html("figcaption", {}, html("h3", {}, block.title), caption);
  return html("figure", { class: `block ${block.kind}` }, heading, body);
}

const drawFacts = ({ rows }) => html("dl", {}, labelledRows(rows));

function drawTable({ title, columns, rows }, links, most = MOST_ROWS_AT_FIRST) {
  const align = columns.map((_, at) => (rows.some((row) => row[at].style === "figure") ? "figure" : null));
  const showCell = (cell, at) =>
    html(
      at ? "td" : "th",
      { class: align[at], scope: at ? null : "row", "data-column": columns[at] },
      cell.text && html("div", {}, drawCell(cell, links)),
    );
  const body = html("tbody", {});
  const more = showFirst(body, rows, (row) => html("tr", {}, row.map(showCell)), most);
  const heads = columns.map((column, at) => html("th", { class: align[at], scope: "col" }, column));
  const table = html("table", { "aria-label": title }, html("thead", {}, html("tr", {}, heads)), body);
  return [html("div", { class: "scroller" }, table), more];
}

/** Without room for its columns, each row of a table becomes a list under their names. */
function fitTables() {
  for (const table of document.querySelectorAll("table")) {
    table.classList.remove("stacked");
    table.classList.toggle("stacked", table.offsetWidth > table.parentElement.clientWidth);
  }
}

function drawCell({ text, note, style, tone, bar, result }, links) {
  const isName = ["name", "node", "tensor"].includes(style);
  const colour = tone && bar === null ? `toned ${tone}` : null;
  const go = (style === "node" || style === "tensor") && links.place(style, text);
  let shown = isName ? nameAsCode(text) : html("span", { class: colour }, prose(text));
  if (result !== null) shown = html("a", { href: links.result(result), "data-result": result }, shown);
  else if (go) shown = link(go, shown);
  const track = bar !== null && html("span", { class: "track" }, bar > 0 && mark(`fill ${tone}`, 0, bar));
  return [track ? html("span", { class: "gauge" }, shown, track) : shown, note && html("small", {}, prose(note))];
}

/** A stretch of a track, between two fractions of its length. */
const mark = (kind, from, to) =>
  html("span", { class: kind, style: { left: `${100 * from}%`, width: `${100 * (to - from)}%` } });

function drawChart({ rows, top, limit }, links) {
  const least = Math.max(top, limit?.[0] ?? 0);
  const end = rows.reduce((most, bar) => Math.max(most, bar.value, bar.span?.[1] ?? 0), least) || 1;
  const showBar = ({ label, value, text, tone, span }) =>
    html(
      "li",
      {},
      html("span", { class: "label" }, drawCell(label, links)),
      html(
        "span",
        { class: "track", "aria-hidden": true },
        value > 0 && mark(`fill ${tone}`, 0, value / end),
        span && mark("range", span[0] / end, span[1] / end),
        limit && mark("limit", limit[0] / end, limit[0] / end),
      ),
      html("b", {}, text),
    );
  const list = html("ul", {});
  const more = showFirst(list, rows, showBar, MOST_ROWS_AT_FIRST);
  return [list, more, limit && html("p", { class: "key limit" }, limit[1])];
}
