// Puts the page together. The URL's fragment says which result and which view of it are on show.

const LEAST_HEIGHT_FOR_OVERVIEW = 640; // below it, the table would push the worst finding off the screen
const GRAPH = { title: "Graph", tone: "" };

const report = JSON.parse(byId("content").textContent);
const explorer = new Explorer(goFromCard);
const search = new Search(explorer);
const findings = new Findings(new Map(report.rules), goToFinding, flagFindings);
let result;
let view;
let boxes;
let isGraphLoaded;

const viewsOf = ({ graph, sections }) => (graph ? [GRAPH, ...sections] : sections);

const nameOf = (view) => view.title.toLowerCase();

/** The first view of a result needs no name. */
function addressOf(result, view) {
  const named = view && viewsOf(result).slice(1).find(({ title }) => title === view.title);
  return `#${result.address}${named ? `&view=${nameOf(named)}` : ""}`;
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const fits = ({ address }) =>
    ["model", "target", "soc", "repeat"].every((key) => new URLSearchParams(address).get(key) === asked.get(key));
  const next = report.results.find(fits) ?? report.results[report.first];
  if (next !== result) showResult(next);
  showView(viewsOf(result).find((each) => nameOf(each) === asked.get("view")) ?? viewsOf(result)[0]);
}

function showResult(chosen) {
  result = chosen;
  view = null;
  boxes = result.graph && new Boxes(result.graph);
  isGraphLoaded = false;
  document.title = [report.status.word, result.path, "qnnlint"].join(DOT);
  fill(byId("path"), breakable(result.path));
  byId("target").textContent = `on ${result.chip}`;
  Object.assign(byId("verdict"), { textContent: result.verdict, className: result.tone });
  const tile = ({ figure, words, tone, note }) =>
    html("li", {}, html("b", { class: tone && `toned ${tone}` }, figure), " ", words, " ", html("small", {}, note));
  fill(byId("figures"), result.tiles.map(tile));
  const error = (text) => html("p", { class: "card error" }, html("b", { class: "toned" }, "Not checked: "), text);
  fill(byId("errors"), result.errors.map(error));
  for (const finding of result.findings) {
    for (const spot of finding.spots) spot.place = boxes?.names.find(spot.kind, spot.name);
    finding.places = distinct(finding.spots.map(({ place }) => place).filter((place) => place?.op), ({ op }) => op);
  }
  findings.load(result);
  byId("side").hidden = !result.findings.length && !result.errors.length;
  search.clear();
  const tab = (each) => html("a", { href: addressOf(result, each), class: each.tone }, each.title);
  fill(byId("tabs"), viewsOf(result).map(tab));
  byId("tabs").hidden = viewsOf(result).length < 2;
}

function showView(chosen) {
  for (const anchor of byId("overview").querySelectorAll("a")) {
    const target = report.results[anchor.dataset.result];
    anchor.href = addressOf(target, chosen === viewsOf(result)[0] ? null : chosen);
    anchor.ariaCurrent = target === result;
  }
  if (chosen === view) return;
  view = chosen;
  viewsOf(result).forEach((each, at) => (byId("tabs").children[at].ariaCurrent = each === view));
  byId("graph").hidden = view !== GRAPH;
  byId("section").hidden = !view || view === GRAPH;
  byId("no-graph").hidden = Boolean(view);
  if (view === GRAPH) loadGraph();
  else if (view) showSection(view);
}

/** The graph is laid out when it is first on show, since it has no size until then. */
function loadGraph() {
  if (isGraphLoaded) return;
  isGraphLoaded = true;
  byId("device").textContent = result.device;
  byId("basis").textContent = result.graph.basis;
  explorer.load(boxes, result);
  findings.refilter();
}

function showSection({ title, summary, blocks }) {
  const place = (kind, name) => {
    const found = boxes?.names.find(kind, name);
    return found && (() => goTo([found], null));
  };
  byId("section").ariaLabel = title;
  const figures = blocks.map((block) => drawBlock(block, { place }));
  fill(byId("section"), [html("p", { class: "summary" }, prose(summary)), figures]);
  byId("section").scrollTop = 0;
  fitTables();
}

/** Shows the graph at one of some places. The focus follows if what had it is now hidden or scrolled away. */
function goTo(places, finding, place = places[0]) {
  const leavesFocusBehind = isStacked() || byId("section").contains(document.activeElement);
  if (view !== GRAPH) {
    location.hash = addressOf(result, GRAPH);
    showView(GRAPH);
  }
  search.clear();
  findings.setCurrent(finding);
  explorer.mark(places);
  explorer.goTo(places.findIndex(({ op }) => op === place.op), place);
  if (leavesFocusBehind) explorer.focus();
}

function goToFinding(finding, place) {
  goTo(finding.places, finding, place);
}

/** From a node's card back to one of its findings. The stepper stays at that node. */
function goFromCard(finding) {
  search.clear();
  findings.setCurrent(finding);
  explorer.stayAmong(finding.places);
  const heading = findings.reveal(finding);
  if (isStacked()) heading.focus({ preventScroll: true });
}

function flagFindings(left) {
  if (!isGraphLoaded) return;
  explorer.flag(left);
  explorer.draw();
}

function showRun() {
  const { word, tone, reason, code } = report.status;
  byId("run").className = tone;
  byId("brand").title = `qnnlint ${report.version}`;
  byId("status").textContent = word;
  fill(byId("reason"), [prose(reason), " ", html("span", { id: "exit-code" }, `Exit code ${code}.`)]);
  const table = report.overview;
  if (!table) return;
  const links = { result: (at) => addressOf(report.results[at]) };
  const [summary, body] = byId("overview").children;
  summary.textContent = table.title;
  fill(body, [table.caption && html("p", { class: "caption" }, table.caption), drawTable(table, links, Infinity)]);
  const open = !isStacked() && innerHeight >= LEAST_HEIGHT_FOR_OVERVIEW;
  Object.assign(byId("overview"), { hidden: false, open, ontoggle: fitTables });
  fitTables();
}

function collapse() {
  search.clear();
  findings.setCurrent(null);
  explorer.reset();
}

/** Esc undoes the nearest thing: a field's text, then the card, then whatever has been opened. */
function escape({ target }) {
  if (target === byId("finding-search")) {
    target.value = "";
    findings.refilter();
  } else if (target === search.field) {
    collapse();
    explorer.focus();
  } else if (view === GRAPH) {
    if (explorer.hasCard) explorer.closeCard();
    else collapse();
  }
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

function bindControls() {
  const commands = [
    ["previous", ["p"], () => explorer.step(-1)],
    ["next", ["n"], () => explorer.step(1)],
    ["collapse", [], collapse],
    ["fit", ["0"], () => explorer.fit()],
    ["zoom-out", ["-"], () => explorer.view.zoom(1 / ZOOM_STEP)],
    ["zoom-in", ["+", "="], () => explorer.view.zoom(ZOOM_STEP)],
    ["node-search", ["/"], () => search.field.focus()],
  ];
  for (const [id, , run] of commands) byId(id).onclick = run;
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") return escape(event);
    const command = commands.find(([, keys]) => keys.includes(event.key));
    if (!command || view !== GRAPH || event.target.matches("input[type=search], select")) return;
    event.preventDefault();
    command[2]();
  };
  search.field.addEventListener("input", () => findings.setCurrent(null));
  window.onhashchange = followAddress;
  window.onresize = fitTables;
}

byId("app").hidden = false;
byId("theme").onclick = switchTheme;
showRun();
if (report.results.length) {
  bindControls();
  followAddress();
  if (view !== viewsOf(result)[0]) byId("views").scrollIntoView({ block: "nearest" });
} else {
  byId("result").hidden = document.querySelector("main").hidden = true;
}
