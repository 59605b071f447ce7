// The graph pane: what is open, marked and selected.

const MOST_LONG_EDGES_AT_FIRST = 24;

class Explorer {
  #stops = []; // the places that the stepper runs through
  #at = -1; // where the stepper is. It stays there whatever is selected meanwhile.
  #selected = null;
  #asked = null; // the place that led to the selection
  #links = [];

  constructor(chooseFinding) {
    this.chooseFinding = chooseFinding;
    this.view = new Viewport(byId("canvas"), byId("scene"));
    byId("long-edges").onchange = () => this.#emphasise();
    byId("canvas").addEventListener("focusin", ({ target }) => {
      const box = target.matches(".box:focus-visible") && this.boxes.all.find(({ id }) => id === target.id);
      if (box) this.view.keepInSight(box.frame);
    });
  }

  get isUnderWay() {
    return this.#at >= 0;
  }

  get hasCard() {
    return !byId("inspector").hidden;
  }

  load(boxes, { device, findings }) {
    Object.assign(this, { boxes, device });
    fill(byId("ribbon"), drawRibbon(boxes.regions, (region) => this.#visit(region)));
    byId("time-key").hidden = !boxes.top.some((box) => box.time);
    byId("unknown-key").hidden = !boxes.ops.some((op) => op.kind === "unknown");
    this.flag(findings);
    this.reset();
    byId("long-edges").checked = this.#links.filter((link) => link.long).length <= MOST_LONG_EDGES_AT_FIRST;
    this.#emphasise();
  }

  /** Gives each box the worst severity of these findings within it. They come worst first. */
  flag(findings) {
    for (const box of this.boxes.all) Object.assign(box, { severity: null, findings: [] });
    for (const finding of findings) {
      for (const { op } of finding.places.filter((place) => place.op && !isGone(place))) {
        op.findings.push(finding);
        for (const box of lineage(op)) box.severity ??= finding.severity;
      }
    }
  }

  reset() {
    this.#stops = [];
    this.#at = -1;
    this.#selected = this.#asked = null;
    this.boxes.reset();
    this.draw();
    this.view.show(this.whole);
    if (this.boxes.top.length) this.view.keepInSight(this.boxes.top[0].frame);
  }

  fit() {
    this.view.fit(this.whole);
  }

  /** Gives the stepper its places, without going to any. */
  mark(places) {
    this.#stops = places;
    this.#at = -1;
    this.#emphasise();
  }

  /** Puts the stepper at the selected box, without moving the picture. */
  stayAmong(places) {
    this.#stops = places;
    this.#at = places.findIndex((place) => place.op && holds(this.#selected, place.op));
    this.#showMarks();
  }

  step(direction) {
    const total = this.#stops.length;
    if (total) this.goTo((this.isUnderWay ? this.#at + direction + total : Math.min(0, direction) + total) % total);
  }

  /** Goes to one of the stepper's places, or to `place` with the stepper there. What the last one opened is closed. */
  goTo(at, place = this.#stops[at]) {
    this.#at = at;
    this.boxes.reset();
    this.#visit(place.op, place);
    byId("views").scrollIntoView({ block: "nearest" });
  }

  closeCard() {
    const box = this.#selected;
    this.#selected = this.#asked = null;
    this.#keepingFocus(() => this.#emphasise(), box);
  }

  focus(box = this.#selected) {
    const shown = box && lineage(box).find(({ id }) => byId(id));
    byId(shown?.id ?? "canvas").focus({ preventScroll: true });
  }

  /** If a change removes the element that has the focus, the focus goes to a box instead of being lost. */
  #keepingFocus(change, box) {
    const focused = document.activeElement;
    change();
    if (!focused.isConnected) this.focus(box);
  }

  #visit(box, place = null) {
    this.#selected = box;
    this.#asked = place;
    if (box) this.boxes.reveal(box);
    this.draw();
    this.view.show(box?.frame ?? this.whole);
  }

  #activate(box) {
    this.#selected = box;
    this.#asked = null;
    const stop = this.#stops.findIndex((place) => place.op === box);
    if (stop >= 0) this.#at = stop;
    const before = box.frame;
    if (box.children) {
      box.open = !box.open;
      this.draw();
      this.view.follow(before, box.frame);
    } else {
      this.#emphasise();
    }
    this.view.keepInSight(box.frame); // the card may just have taken its room
    this.focus();
  }

  draw() {
    const shown = this.boxes.shown();
    this.#links = this.boxes.links();
    this.whole = shown.length ? layOut(shown, this.#links) : { x: 0, y: 0, width: 1, height: 1 };
    for (const link of this.#links) link.element = drawLink(link);
    // Boxes stay in the order of a run for the Tab key; open ones are translucent, so the edges show through.
    const boxes = shown.map((box) => drawBox(box, () => this.#activate(box)));
    this.#keepingFocus(() => {
      fill(byId("scene"), [this.#links.map((link) => link.element), boxes, drawLongLabels(this.#links)]);
      this.#emphasise();
    });
  }

  #emphasise() {
    const selected = this.#selected;
    for (const box of this.boxes.shown()) byId(box.id).classList.toggle("selected", box === selected);
    for (const link of this.#links) {
      link.element.classList.toggle("selected", holds(selected, link.source) !== holds(selected, link.target));
    }
    for (const [at, region] of this.boxes.regions.entries()) {
      byId("ribbon").children[at].classList.toggle("selected", holds(region, selected));
    }
    this.#showLongEdges();
    this.#showMarks();
    this.#inspect();
  }

  /** The bytes of hidden edges are given beside their switch, so that what is on show still adds up. */
  #showLongEdges() {
    const [long, isShown] = [this.#links.filter((link) => link.long), byId("long-edges").checked];
    const copies = long.flatMap((link) => link.copies);
    byId("scene").classList.toggle("without-long-edges", !isShown);
    byId("long").hidden = !long.length;
    byId("long-label").textContent = `long edges${copies.length && !isShown ? ` (${totalSize(copies)})` : ""}`;
  }

  #showMarks() {
    const marked = new Set(this.#stops.filter((place) => place.op).map((place) => standIn(place.op)));
    for (const box of this.boxes.shown()) byId(box.id).classList.toggle("marked", marked.has(box));
    const total = this.#stops.length;
    byId("stepper").hidden = !total && !byId("node-search").value.trim();
    byId("position").textContent = this.isUnderWay
      ? `${number(this.#at + 1)} of ${number(total)}`
      : count(total, "match", "matches");
  }

  #inspect() {
    const card = byId("inspector");
    card.hidden = !this.#selected && !this.#asked;
    const actions = {
      follow: (box) => this.#visit(box),
      fold: (group) => this.#visit(Object.assign(group, { open: false })),
      choose: this.chooseFinding,
      close: () => this.closeCard(),
    };
    fill(card, card.hidden ? [] : describe(this.#selected, this.#asked, this.boxes, this.device, actions));
    card.scrollTop = 0;
  }
}
