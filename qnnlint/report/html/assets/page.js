// Puts the page together.

const HINT = "Click a box to open it. Drag or scroll to pan; Ctrl+scroll to zoom.";
const HINT_ON_FAILURE = "The session fails: this is how the nodes would have been placed.";

const report = JSON.parse(byId("content").textContent);
const explorer = new Explorer(chooseFinding);
const findings = new Findings(new Map(report.rules), chooseFinding, flagFindings);
let result;

function showResult(at) {
  result = report.results[at];
  document.title = `${result.path}${DOT}qnnlint`;
  byId("path").textContent = result.path;
  byId("target").textContent = `on ${result.target}`;
  Object.assign(byId("verdict"), { textContent: result.verdict, className: result.tone });
  fill(byId("figures"), result.figures.map(([figure, words]) => html("li", {}, html("b", {}, figure), words)));
  fill(byId("errors"), result.errors.map((text) => html("p", { class: "card error" }, `Not checked: ${text}`)));
  fill(byId("rows"), labelledRows(result.rows));
  for (const button of byId("overview").querySelectorAll("button")) {
    button.setAttribute("aria-current", Number(button.value) === at);
  }
  findings.load(result);
  byId("graph").hidden = !result.graph;
  byId("no-graph").hidden = Boolean(result.graph);
  byId("device").textContent = result.device;
  byId("hint").textContent = result.fails ? HINT_ON_FAILURE : HINT;
  byId("node-search").value = "";
  if (result.graph) explorer.load(result);
}

function chooseFinding(finding, op) {
  if (op === undefined) findings.unfold(finding);
  if (!result.graph) return;
  byId("node-search").value = "";
  explorer.mark(finding ? explorer.opsOf(finding) : [], explorer.boxes.ops[op]);
}

function flagFindings(left) {
  if (!result.graph) return;
  explorer.flag(left);
  explorer.draw();
}

function showOverview() {
  const cell = (tag) => ([text, at]) => {
    if (at === null) return html(tag, {}, text);
    const attributes = { class: `link ${report.results[at].tone}`, value: at, onclick: () => showResult(at) };
    return html(tag, {}, html("button", attributes, text));
  };
  const rows = report.overview.map((row, at) => html("tr", {}, row.map(cell(at ? "td" : "th"))));
  fill(byId("overview").querySelector("table"), rows);
  byId("overview").querySelector("summary").textContent = count(report.results.length, "result");
  byId("overview").hidden = report.results.length < 2;
}

function collapse() {
  findings.unfold(null);
  byId("node-search").value = "";
  explorer.reset();
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

function bindControls() {
  const search = byId("node-search");
  const commands = [
    ["previous", ["p"], () => explorer.step(-1)],
    ["next", ["n"], () => explorer.step(1)],
    ["collapse", ["Escape"], collapse],
    ["fit", ["0"], () => explorer.fit()],
    ["zoom-out", ["-"], () => explorer.view.zoom(1 / ZOOM_STEP)],
    ["zoom-in", ["+", "="], () => explorer.view.zoom(ZOOM_STEP)],
    ["node-search", ["/"], () => search.focus()],
  ];
  for (const [id, , run] of commands) byId(id).onclick = run;
  document.onkeydown = (event) => {
    const command = commands.find(([, keys]) => keys.includes(event.key));
    const typing = event.target.matches("input[type=search], select");
    if (!command || typing || !result?.graph || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    command[2]();
  };
  search.oninput = () => {
    findings.unfold(null);
    explorer.mark(search.value ? explorer.boxes.search(search.value) : [], null); // Enter goes to the first
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") explorer.step(event.shiftKey ? -1 : 1);
  };
  byId("theme").onclick = switchTheme;
}

byId("app").hidden = false;
byId("brand").title = `qnnlint ${report.version}`;
bindControls();
showOverview();
if (report.results.length) {
  const worstFirst = ["error", "warning", "good"].map((tone) => report.results.findIndex((each) => each.tone === tone));
  showResult(worstFirst.find((at) => at >= 0));
} else {
  byId("verdict").textContent = "No model was linted.";
  document.querySelector("main").hidden = true;
}
