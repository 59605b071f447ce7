// The search field above the graph, and its list of matches.

const MOST_SUGGESTIONS = 8;

class Search {
  #places = [];
  #active = 0;

  constructor(explorer) {
    Object.assign(this, { explorer, field: byId("node-search"), list: byId("suggestions") });
    this.field.oninput = () => this.#find();
    this.field.onblur = () => this.#show(false);
    this.field.onkeydown = (event) => this.#key(event);
    this.list.onpointerdown = (event) => event.preventDefault(); // or the field would lose the focus before the click
  }

  clear() {
    this.field.value = "";
    this.#places = [];
    this.#show(false);
  }

  #find() {
    this.#places = this.explorer.boxes.names.search(this.field.value);
    this.#active = 0;
    this.explorer.mark(this.#places);
    this.#show(Boolean(this.field.value.trim()));
    this.list.scrollIntoView({ block: "nearest" });
  }

  #key(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.#places.length) {
      event.preventDefault();
      const shown = Math.min(MOST_SUGGESTIONS, this.#places.length);
      if (!this.list.hidden) this.#active = (this.#active + step + shown) % shown;
      this.#show(true);
    } else if (event.key === "Enter" && this.#places.length) {
      if (this.explorer.isUnderWay && this.list.hidden) this.explorer.step(event.shiftKey ? -1 : 1);
      else this.#choose(this.#active);
    }
  }

  #choose(at) {
    this.#show(false);
    this.explorer.goTo(at);
  }

  #show(isOpen) {
    const option = (place, at) => {
      const onclick = () => this.#choose(at);
      const what = [place.kind === "tensor" && "tensor", place.type, isGone(place) && "optimised away"];
      return html(
        "li",
        { id: `suggestion-${at}`, role: "option", "aria-selected": at === this.#active, onclick },
        nameAsCode(place.name || "added by the runtime"),
        html("small", {}, what.filter(Boolean).join(DOT)),
      );
    };
    const none = html("li", { role: "option", "aria-disabled": true }, "No node, tensor, op type or module matches.");
    this.list.hidden = !isOpen;
    this.field.ariaExpanded = isOpen;
    fill(this.list, !isOpen ? [] : this.#places.length ? this.#places.slice(0, MOST_SUGGESTIONS).map(option) : [none]);
    this.field.setAttribute("aria-activedescendant", isOpen && this.#places.length ? `suggestion-${this.#active}` : "");
  }
}
