// The list of findings, and its filters.

class Findings {
  #cards = new Map();
  #hiddenSeverities = new Set();

  /** `onChoose` gets a finding and perhaps one of its ops, or null; `onFilter` gets the findings that are left. */
  constructor(reasons, onChoose, onFilter) {
    Object.assign(this, { reasons, onChoose, onFilter });
    byId("rule").onchange = byId("finding-search").oninput = () => this.onFilter(this.#filter());
  }

  load({ findings, errors, graph }) {
    this.drawn = Boolean(graph);
    this.#cards = new Map(findings.map((finding) => [finding, this.#card(finding)]));
    this.#hiddenSeverities.clear();
    fill(byId("findings"), [...this.#cards.values()]);
    fill(byId("severities"), SEVERITIES.map((severity) => this.#severityToggle(severity, findings)));
    const rules = [...new Set(findings.map((finding) => finding.rule))].sort();
    fill(byId("rule"), [html("option", { value: "" }, "all rules"), rules.map((rule) => html("option", {}, rule))]);
    byId("finding-search").value = "";
    byId("filters").hidden = !findings.length;
    const none = errors.length ? "" : "No findings.";
    byId("no-findings").textContent = findings.length ? "No finding passes the filters." : none;
    this.#filter();
  }

  /** Unfolds one finding's card, and folds the rest. */
  unfold(chosen) {
    for (const [finding, card] of this.#cards) {
      card.firstChild.setAttribute("aria-expanded", finding === chosen);
      fill(card.lastChild, finding === chosen ? this.#details(finding) : []);
    }
    this.#cards.get(chosen)?.scrollIntoView({ block: "nearest" });
  }

  #severityToggle(severity, findings) {
    const total = findings.filter((finding) => finding.severity === severity).length;
    const onchange = ({ target }) => {
      this.#hiddenSeverities[target.checked ? "delete" : "add"](severity);
      this.onFilter(this.#filter());
    };
    const checkbox = html("input", { type: "checkbox", checked: "", onchange });
    return total > 0 && html("label", { class: severity }, checkbox, count(total, severity));
  }

  #filter() {
    const [rule, wanted] = [byId("rule").value, byId("finding-search").value.toLowerCase()];
    const words = ({ rule, cause, message, module, spots }) =>
      [`${rule}/${cause}`, message, module, ...spots.map(([name]) => name)];
    const passes = (finding) =>
      !this.#hiddenSeverities.has(finding.severity) &&
      (!rule || finding.rule === rule) &&
      words(finding).some((word) => word.toLowerCase().includes(wanted));
    for (const [finding, card] of this.#cards) card.hidden = !passes(finding);
    const left = [...this.#cards.keys()].filter(passes);
    byId("no-findings").hidden = left.length > 0;
    return left;
  }

  #card(finding) {
    const onclick = () => this.onChoose(heading.getAttribute("aria-expanded") === "true" ? null : finding);
    const heading = html(
      "button",
      { class: "heading", "aria-expanded": false, onclick },
      html("span", { class: "tags" }, html("b", {}, finding.severity), html("code", {}, finding.rule)),
      html("span", { class: "message" }, finding.message),
      html("small", {}, finding.subject),
      html("small", {}, [finding.source?.place, finding.module].filter(Boolean).join(", ")),
    );
    return html("article", { class: `card finding ${finding.severity}` }, heading, html("div", { class: "details" }));
  }

  #details(finding) {
    const showSpot = ([name, op]) =>
      op === null
        ? html("code", {}, name, this.drawn && html("small", {}, "not drawn: a constant, or folded away"))
        : html("button", { class: "link", onclick: () => this.onChoose(finding, op) }, name);
    const pieces = this.reasons.get(finding.rule).split("`");
    const why = pieces.map((piece, at) => (at % 2 ? html("code", {}, piece) : piece));
    return [
      finding.source && html("pre", {}, finding.source.text),
      html("dl", {}, labelledRows(finding.rows)),
      listed("Where", finding.spots, showSpot),
      html("details", {}, html("summary", {}, "Why it matters"), html("p", {}, why)),
    ];
  }
}
