// The list of findings, and its filters.

class Findings {
  #cards = new Map();
  #hiddenSeverities = new Set();

  /** `onChoose` gets a finding and perhaps one of its places; `onFilter` gets the findings that are left. */
  constructor(reasons, onChoose, onFilter) {
    Object.assign(this, { reasons, onChoose, onFilter });
    byId("rule").onchange = byId("finding-search").oninput = () => this.refilter();
  }

  /** The findings come worst first, and the first is open. */
  load({ findings }) {
    this.#cards = new Map(findings.map((finding, at) => [finding, this.#card(finding, `finding-${at}`)]));
    this.#hiddenSeverities.clear();
    fill(byId("findings"), [...this.#cards.values()]);
    fill(byId("severities"), SEVERITIES.map((severity) => this.#severityToggle(severity, findings)));
    const rules = [...new Set(findings.map((finding) => finding.rule))].sort();
    fill(byId("rule"), [html("option", { value: "" }, "all rules"), rules.map((rule) => html("option", {}, rule))]);
    byId("finding-search").value = "";
    byId("filters").hidden = findings.length < 2;
    this.#filter();
    for (const finding of findings) this.#unfold(finding, finding === findings[0]);
    byId("side-body").scrollTop = 0;
  }

  refilter() {
    this.onFilter(this.#filter());
  }

  /** Says which finding the graph's stepper runs through, if any, and opens that one. */
  setCurrent(current) {
    for (const [finding, card] of this.#cards) card.classList.toggle("current", finding === current);
    if (!current) return;
    const wasOpen = !this.#cards.get(current).querySelector(".details").hidden;
    this.#unfold(current, true);
    if (!wasOpen && !isStacked()) this.reveal(current);
  }

  /** Brings a finding's card into view. */
  reveal(finding) {
    const card = this.#cards.get(finding);
    card.scrollIntoView({ block: "nearest" });
    return card.querySelector(".heading");
  }

  #unfold(finding, isOpen) {
    const [toggle, details] = [".toggle", ".details"].map((part) => this.#cards.get(finding).querySelector(part));
    Object.assign(toggle, { ariaExpanded: isOpen, textContent: isOpen ? "Hide" : "Details" });
    details.hidden = !isOpen;
    if (isOpen && !details.firstChild) fill(details, this.#details(finding));
  }

  #severityToggle(severity, findings) {
    const total = findings.filter((finding) => finding.severity === severity).length;
    const onchange = ({ target }) => {
      this.#hiddenSeverities[target.checked ? "delete" : "add"](severity);
      this.refilter();
    };
    const checkbox = html("input", { type: "checkbox", checked: "", onchange });
    return total > 0 && html("label", { class: severity }, checkbox, count(total, severity));
  }

  #filter() {
    const [rule, wanted] = [byId("rule").value, folded(byId("finding-search").value)];
    const words = ({ rule, cause, message, module, spots }) =>
      [`${rule}/${cause}`, message, module, ...spots.map(({ name }) => name)];
    const passes = (finding) =>
      !this.#hiddenSeverities.has(finding.severity) &&
      (!rule || finding.rule === rule) &&
      words(finding).some((word) => folded(word).includes(wanted));
    for (const [finding, card] of this.#cards) card.hidden = !passes(finding);
    const left = [...this.#cards.keys()].filter(passes);
    byId("no-findings").hidden = left.length > 0 || !this.#cards.size;
    return left;
  }

  #card(finding, id) {
    const details = html("div", { class: "details", id, hidden: "" });
    const toggle = () => this.#unfold(finding, details.hidden);
    const isDrawn = finding.places.length > 0;
    const origin = [finding.line && `line ${finding.line}`, finding.source?.place, finding.module];
    return html(
      "article",
      { class: `card finding ${finding.severity}` },
      html(
        "div",
        { class: "tags" },
        html("h3", {}, html("b", {}, finding.severity), " ", html("code", {}, finding.rule)),
        html("button", { class: "link toggle", "aria-controls": id, onclick: toggle }),
      ),
      html(
        "button",
        { class: "heading", onclick: isDrawn ? () => this.onChoose(finding) : toggle },
        html("span", { class: "message" }, prose(finding.message)),
        html("small", {}, breakable(finding.subject)),
        html("small", {}, breakable(origin.filter(Boolean).join(", "))),
        isDrawn && html("span", { class: "go" }, "Show in the graph"),
      ),
      details,
    );
  }

  #details(finding) {
    const showSpot = ({ name, place }) => {
      const words = nameAsCode(name);
      return place ? link(() => this.onChoose(finding, place), words) : words;
    };
    const pieces = this.reasons.get(finding.rule).split("`");
    const why = pieces.map((piece, at) => (at % 2 ? html("code", {}, piece) : piece));
    return [
      remedyOf(finding),
      finding.source && html("pre", { class: "source" }, finding.source.text),
      html("dl", {}, labelledRows(finding.rows)),
      listed("Where", finding.spots, showSpot, 3),
      html("details", {}, html("summary", {}, "Why it matters"), html("p", {}, why)),
    ];
  }
}

const remedyOf = ({ remedy, commands, fix }) =>
  (remedy || fix) &&
  html(
    "div",
    { class: "remedy" },
    remedy && [html("h4", {}, "Remedy"), html("p", {}, prose(remedy))],
    commands.map((command) => html("pre", { class: "command" }, command)),
    fix && [html("h4", {}, "Fix"), html("p", {}, prose(fix))],
  );
