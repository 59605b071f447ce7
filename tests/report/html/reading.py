"""What a reader of the page sees."""

UNITS = {"B": 1, "KB": 1 << 10, "MB": 1 << 20}

_IS_UNCOVERED = """element => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const points = [left + 9, right - 9].flatMap((x) => [top + 7, bottom - 7].map((y) => [x, y]));
    return points.every((point) => (element.closest(".box") ?? element).contains(document.elementFromPoint(...point)));
}"""

_BLOCKS = """figures => figures.map((figure) => {
    const text = (element) => element.innerText.trim().split("\\n")[0];
    const heads = [...figure.querySelectorAll("thead th")].map((head) => head.textContent);
    const rows = [...figure.querySelectorAll("tbody tr")].map((row) =>
        Object.fromEntries([...row.children].map((cell, at) => [heads[at], text(cell)])));
    const bars = [...figure.querySelectorAll("li")].map((bar) => {
        const track = bar.querySelector(".track").getBoundingClientRect();
        const end = (part, side) => {
            const frame = bar.querySelector(part)?.getBoundingClientRect();
            return frame ? (frame[side] - track.left) / track.width : null;
        };
        return [text(bar.firstChild), {
            text: text(bar.lastChild), length: end(".fill", "right") ?? 0, limit: end(".limit", "left"),
            low: end(".range", "left"), high: end(".range", "right"),
        }];
    });
    const content = heads.length ? rows : bars.length ? Object.fromEntries(bars) : figure.querySelector("dl").innerText;
    return [figure.querySelector("h3").textContent, content];
})"""


def titles(page, selector):
    return [text.lstrip("\u25b8\u25be ") for text in page.locator(f"{selector} > .title").all_text_contents()]


def selected(page):
    """The op type and name of the selected box."""
    return page.text_content(".box.selected > title")


def is_in_sight(page, selector):
    """Whether all of an element is on the screen, with nothing over it."""
    return page.locator(selector).first.evaluate(_IS_UNCOVERED)


def has_focus(page, selector):
    return page.evaluate("selector => document.activeElement.matches(selector)", selector)


def scrolls_sideways(page):
    return page.evaluate(
        "[...document.querySelectorAll('html, #section, .scroller')].some((it) => it.scrollWidth > it.clientWidth)"
    )


def open_view(page, title):
    """Goes to a tab. Returns by its heading each table as a list of rows, each chart as its bars, and other text."""
    page.click(f"#tabs a:text-is('{title}')")
    page.wait_for_selector(f"#section[aria-label='{title}']")
    return dict(page.locator("#section figure").evaluate_all(_BLOCKS))


def bytes_in(text):
    """The size at the end of a label such as `2 copies, 2.0 KB`."""
    number, unit = text.split()[-2:]
    return float(number) * UNITS[unit]
