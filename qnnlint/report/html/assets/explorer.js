// The graph pane: what is open, marked and selected.

const MOST_LONG_EDGES_AT_FIRST = 24;

class Explorer {
  #marked = [];
  #selected = null;
  #links = [];

  constructor(chooseFinding) {
    this.chooseFinding = chooseFinding;
    this.view = new Viewport(byId("canvas"), byId("scene"), byId("inspector"));
    byId("long-edges").onchange = () => this.#emphasise();
    byId("canvas").addEventListener("focusin", ({ target }) => {
      const box = target.matches(".box:focus-visible") && this.boxes.all.find(({ id }) => id === target.id);
      if (box) this.view.keepInSight(box.frame);
    });
  }

  load(result) {
    this.device = result.device;
    this.boxes = new Boxes(result.graph);
    fill(byId("ribbon"), drawRibbon(this.boxes.regions, (region) => this.visit(region)));
    this.flag(result.findings);
    this.reset();
    byId("long-edges").checked = this.#links.filter((link) => link.long).length <= MOST_LONG_EDGES_AT_FIRST;
    this.#emphasise();
  }

  opsOf(finding) {
    return [...new Set(finding.spots.map(([, op]) => this.boxes.ops[op]).filter(Boolean))];
  }

  /** Gives each box the worst severity of these findings within it. They come worst first. */
  flag(findings) {
    for (const box of this.boxes.all) Object.assign(box, { severity: null, findings: [] });
    for (const finding of findings) {
      for (const op of this.opsOf(finding)) {
        op.findings.push(finding);
        for (const box of lineage(op)) box.severity ??= finding.severity;
      }
    }
  }

  reset() {
    this.#marked = [];
    this.#selected = null;
    this.boxes.reset();
    this.draw();
    this.view.show(this.whole);
    if (this.boxes.top.length) this.view.keepInSight(this.boxes.top[0].frame);
  }

  fit() {
    this.view.fit(this.whole);
  }

  /** Marks some ops, and goes to one of them unless `first` is null. */
  mark(ops, first = ops[0]) {
    this.#marked = ops;
    if (first) this.#jump(first);
    else this.#emphasise();
  }

  step(direction) {
    const marked = this.#marked;
    const at = marked.indexOf(this.#selected);
    if (marked.length) this.#jump(marked.at((at < 0 ? Math.min(0, direction) : at + direction) % marked.length));
  }

  visit(box) {
    this.boxes.reveal(box);
    this.#selected = box;
    this.draw();
    this.view.show(box.frame);
  }

  /** What the last jump opened is closed again, so that the picture stays small. */
  #jump(op) {
    this.boxes.reset();
    this.visit(op);
  }

  #activate(box) {
    this.#selected = box;
    if (!box.children) return this.#emphasise();
    const before = box.frame;
    box.open = !box.open;
    this.draw();
    this.view.follow(before, box.frame);
    byId(box.id).focus({ preventScroll: true });
  }

  draw() {
    const shown = this.boxes.shown();
    this.#links = this.boxes.links();
    this.whole = shown.length ? layOut(shown, this.#links) : { x: 0, y: 0, width: 1, height: 1 };
    for (const link of this.#links) link.element = drawLink(link);
    // Boxes stay in the order of a run for the Tab key; open ones are translucent, so the edges show through.
    const boxes = shown.map((box) => drawBox(box, () => this.#activate(box)));
    fill(byId("scene"), [this.#links.map((link) => link.element), boxes]);
    this.#emphasise();
  }

  #emphasise() {
    const selected = this.#selected;
    const marked = new Set(this.#marked.map(standIn));
    for (const box of this.boxes.shown()) {
      byId(box.id).classList.toggle("marked", marked.has(box));
      byId(box.id).classList.toggle("selected", box === selected);
    }
    for (const link of this.#links) {
      link.element.classList.toggle("selected", holds(selected, link.source) !== holds(selected, link.target));
    }
    byId("scene").classList.toggle("without-long-edges", !byId("long-edges").checked);
    for (const [at, region] of this.boxes.regions.entries()) {
      byId("ribbon").children[at].classList.toggle("selected", holds(region, selected));
    }
    this.#showPosition();
    this.#inspect();
  }

  #showPosition() {
    const [at, total] = [this.#marked.indexOf(this.#selected) + 1, this.#marked.length];
    byId("stepper").hidden = !total && !byId("node-search").value;
    byId("position").textContent = at ? `${number(at)} of ${number(total)}` : count(total, "op");
  }

  #inspect() {
    byId("inspector").hidden = !this.#selected;
    if (!this.#selected) return;
    const close = () => {
      this.#selected = null;
      this.#emphasise();
    };
    const visit = (box) => {
      this.visit(box);
      byId(box.id).focus({ preventScroll: true }); // the button that had the focus is gone
    };
    const fold = (group) => {
      group.open = false;
      visit(group);
    };
    const actions = { visit, fold, choose: this.chooseFinding, close };
    fill(byId("inspector"), describe(this.#selected, this.boxes, this.device, actions));
  }
}
