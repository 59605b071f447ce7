"""The page as a whole: its colours, its policy, and text from a model."""

from pathlib import Path

import pytest

from tests.helpers import GOOD, ISLAND, parse, save
from tests.report.html.models import TROUBLED
from tests.report.html.reading import open_view

HOSTILE = [
    "[/bold]",
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "</noscript><img src=x onerror=alert(1)>",
    "\x1b[31mred",
    "a\n::error::boom ##[error]",
    "__proto__",
    "constructor",
    "$script ${policy}",
    "\u202eright-to-left \u2028",
    "na\u00efve \U0001f600",
    "NOT-UTF-8",
]

# The WCAG ratio of the faintest text outside the drawing, against the nearest background behind it.
LEAST_CONTRAST = """() => {
    const brush = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
    const luminance = (colour) => {
        brush.fillStyle = colour;
        brush.fillRect(0, 0, 1, 1);
        const linear = [...brush.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
    };
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
    };
    const hasText = (element) => element.checkVisibility() && [...element.childNodes].some((it) => it.data?.trim());
    const ratios = [...document.querySelectorAll("#app :not(svg *)")].filter(hasText).map((element) =>
        luminance(getComputedStyle(element).color) / luminance(behind(element)));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.slow
def test_text_has_enough_contrast_in_either_scheme(open_report, scheme):
    page = open_report(save(TROUBLED), "--soc=60", "--soc=QCS6490")
    page.emulate_media(color_scheme=scheme)
    page.click(".finding .heading")
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    redness = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    assert (page.evaluate(redness) < 128) == (scheme == "dark")
    page.click("#theme")
    assert (page.evaluate(redness) < 128) == (scheme == "light")


@pytest.mark.slow
def test_without_scripts_the_status_and_the_text_report_show(browser, open_report):
    report = open_report(save(ISLAND)).report
    with browser.new_page(java_script_enabled=False) as page:
        page.goto(report.as_uri())
        assert page.inner_text("pre").startswith("Failed.")
        assert "Hardmax falls back to the CPU" in page.inner_text("pre")


def test_hostile_names_stay_text(open_report):
    steps = " ".join(f"t{n + 1} = {'Hardmax' if n % 2 else 'Acos'}(t{n})" for n in range(len(HOSTILE)))
    model = parse(f"model (float[1,8] t0) => (float[1,8] y) {{ {steps} y = Tanh(t{len(HOSTILE)}) }}")
    for node, reader, name in zip(model.graph.node, model.graph.node[1:], HOSTILE, strict=False):
        node.name = name
        node.output[0] = reader.input[0] = f"/{name}/output"
    path = Path("<b>&amp;.onnx")
    path.write_bytes(model.SerializeToString().replace(b"NOT-UTF-8", b"NOT-UTF\xff\xfe"))
    page = open_report(path, "--compare", save(GOOD))

    page.click(".finding .heading")
    page.click(".finding .more")
    page.click(".box.selected")
    page.fill("#node-search", "script")
    page.keyboard.press("Enter")
    spelt_out = {"\x1b": r"\x1b", "\n": r"\n", "\u202e": r"\u202e", "\u2028": r"\u2028"}
    expected = [name.translate(str.maketrans(spelt_out)).replace("UTF-8", r"UTF\xff\xfe") for name in HOSTILE]
    drawn = page.locator(".box.op.cpu > title").all_text_contents()
    assert [title.partition(" ")[2] for title in drawn] == expected
    moved = open_view(page, "Comparison")["Nodes that left the NPU"]
    assert [row["Node"] for row in moved] == expected[: len(moved)]
    assert page.inner_text("#path") == str(path)
    assert (page.locator("script").count(), page.locator("img, h2 b").count()) == (3, 0)
    source = Path("report.html").read_text(encoding="ascii")
    assert not any(command in source for command in ("\x1b", "\n::", "##["))


def test_the_policy_lets_no_other_script_run(browser, open_report):
    open_report(save(GOOD))
    page = browser.new_page(offline=True)
    page.set_content(Path("report.html").read_text().replace("</body>", "<script>window.ran = 1</script></body>"))
    assert page.locator(".box.op").count() == 3
    assert page.evaluate("window.ran") is None
    page.close()
