"""The page in real Chromium."""

from pathlib import Path

import pytest

from tests.helpers import GOOD, ISLAND, ROOT, parse, save
from tests.report.html.models import layered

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


def titles(page, selector):
    return [text.lstrip("\u25b8\u25be ") for text in page.locator(f"{selector} > .title").all_text_contents()]


def is_in_sight(page, selector):
    box, canvas = page.locator(selector).bounding_box(), page.locator("#canvas").bounding_box()
    return all(
        canvas[start] <= box[start] and box[start] + box[size] <= canvas[start] + canvas[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


def test_a_small_model_is_drawn_whole(open_report):
    page = open_report(save(ISLAND))
    assert "in 2 partitions, 1 warning" in page.inner_text("#verdict")
    assert titles(page, ".box.open") == ["NPU partition 1", "CPU island", "NPU partition 2"]
    assert titles(page, ".box.op") == ["x", "Sigmoid", "Hardmax", "Tanh", "y"]
    assert titles(page, ".box.op.cpu") == ["Hardmax"]
    assert page.locator(".edge.crossing text").all_text_contents() == ["32 B", "32 B"]
    page.click(".box.op.cpu")
    assert "copied, 32 B" in page.inner_text("#inspector")


def test_six_thousand_nodes_stay_readable_and_a_finding_leads_to_its_nodes(open_report):
    page = open_report(layered(60, 100, island_every=20))
    assert page.locator(".box").count() < 20
    page.click(".finding.warning .heading")
    assert page.inner_text("#position") == "1 of 3"
    page.click(".finding .link:text-is('/layer.40/block/Hardmax_99')")
    assert page.inner_text("#position") == "3 of 3"
    assert is_in_sight(page, ".box.selected")
    assert "layer.40.block" in page.inner_text("#inspector")
    assert page.locator(".box.marked").count() == 3

    page.fill("#node-search", "LAYER.33/block/Tanh_57")
    page.press("#node-search", "Enter")
    assert page.text_content(".box.selected > title") == "Tanh /layer.33/block/Tanh_57"
    assert is_in_sight(page, ".box.selected")
    assert page.locator(".box").count() < 80


def test_boxes_open_and_close_and_the_view_moves(open_report):
    page = open_report(layered(3, 20))
    partition = page.locator(".box.qnn[aria-expanded]").first
    partition.click()
    assert page.locator(".box.op.qnn").count() == 20
    partition.locator(".handle").click()
    assert page.locator(".box.op.qnn").count() == 0

    before = partition.bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] + 70, before["y"] + 100, steps=2)
    page.mouse.up()
    after = partition.bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((50, 80), abs=1)
    assert partition.get_attribute("aria-expanded") == "false"
    page.click("#zoom-in")
    assert partition.bounding_box()["width"] == pytest.approx(1.25 * after["width"], abs=2)
    page.click("#fit")
    assert is_in_sight(page, ".box.input")
    assert is_in_sight(page, ".box.output")


def test_long_edges_can_be_hidden(open_report):
    page = open_report(layered(4, 20))
    assert page.locator(".edge.long:visible").count() == 2  # the mask, to the third and fourth layers
    page.uncheck("#long-edges")
    assert page.locator(".edge.long:visible").count() == 0


def test_the_keyboard_is_enough(open_report):
    page = open_report(layered(3, 20))
    page.focus("#finding-search")
    for key in ("Tab", "Enter", "n"):
        page.keyboard.press(key)
    assert page.text_content(".box.selected > title") == "Hardmax /layer.1/block/Hardmax_19"
    page.keyboard.press("Escape")
    page.focus("#canvas")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert titles(page, ".box.open:focus") == ["NPU partition 1"]
    before = page.locator(".box.input").bounding_box()
    page.keyboard.press("ArrowDown")
    assert page.locator(".box.input").bounding_box()["y"] < before["y"]


def test_filters(open_report):
    page = open_report(layered(6, 3))

    def rules():
        return page.locator(".finding:visible .tags code").all_text_contents()

    assert rules() == ["unsupported-op", "many-partitions"]
    assert page.locator(".badge.warning").count() == 6
    page.uncheck("#severities .warning input")
    assert rules() == ["many-partitions"]
    assert page.locator(".badge.warning").count() == 0
    page.check("#severities .warning input")
    page.fill("#finding-search", "layer.4")
    assert rules() == ["unsupported-op"]
    page.select_option("#rule", "many-partitions")
    assert page.inner_text("#no-findings:visible") == "No finding passes the filters."


def test_several_models_chips_and_an_unreadable_file(open_report):
    page = open_report(save(GOOD, "a.onnx"), save(ISLAND, "b.onnx"), "absent.onnx", "--soc=60", "--soc=QCS6490")
    assert page.inner_text("#errors").startswith("Not checked: ")
    assert page.is_visible("#no-graph")
    first_row = page.locator("#overview tr", has_text="a.onnx").locator("button")
    first_row.nth(0).click()
    assert (titles(page, ".box.op.qnn"), page.inner_text("#no-findings")) == (["Relu"], "No findings.")
    first_row.nth(1).click()
    assert (titles(page, ".box.op.cpu"), page.inner_text("#target")) == (["Relu"], "on qnn-htp (QCS6490)")


def test_the_line_of_pytorch_and_the_comparison(open_report):
    exports = ROOT / "tests/data/pytorch"
    Path("net.py").write_bytes((exports / "net.py").read_bytes())
    Path("new.onnx").write_bytes((exports / "bad_op.onnx").read_bytes())
    page = open_report("new.onnx", "--compare", exports / "original.onnx")
    assert "node_fmod (Mod)" in page.inner_text("#rows")
    page.click(".heading:has-text('net.py:35, in head')")
    assert page.inner_text(".details pre").startswith("x = torch.fmod(x, 0.75)")


@pytest.mark.compiler
def test_runtime_results(open_report):
    page = open_report(save(ISLAND), "--runtime-check")
    assert "on the HTP simulator" in page.inner_text("#rows")
    assert titles(page, ".box.op.cpu") == ["Hardmax"]


def test_light_and_dark(open_report):
    page = open_report(save(GOOD), color_scheme="dark")
    redness = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    assert page.evaluate(redness) < 40
    page.click("#theme")
    assert page.evaluate(redness) > 220


def test_without_scripts_the_text_report_shows(open_report):
    page = open_report(save(ISLAND), java_script_enabled=False)
    assert "Hardmax falls back to the CPU" in page.inner_text("pre")


def test_hostile_names_stay_text(open_report):
    steps = " ".join(f"t{n + 1} = {'Hardmax' if n % 2 else 'Acos'}(t{n})" for n in range(len(HOSTILE)))
    model = parse(f"model (float[1,8] t0) => (float[1,8] y) {{ {steps} y = Tanh(t{len(HOSTILE)}) }}")
    for node, reader, name in zip(model.graph.node, model.graph.node[1:], HOSTILE, strict=False):
        node.name = name
        node.output[0] = reader.input[0] = f"/{name}/output"
    path = Path("<b>&amp;.onnx")
    path.write_bytes(model.SerializeToString().replace(b"NOT-UTF-8", b"NOT-UTF\xff\xfe"))
    page = open_report(path)

    page.click(".finding .heading")
    page.click(".finding .more")
    page.click(".box.selected")
    spelt_out = {"\x1b": r"\x1b", "\n": r"\n", "\u202e": r"\u202e", "\u2028": r"\u2028"}
    expected = [name.translate(str.maketrans(spelt_out)).replace("UTF-8", r"UTF\xff\xfe") for name in HOSTILE]
    drawn = page.locator(".box.op.cpu > title").all_text_contents()
    assert [title.partition(" ")[2] for title in drawn] == expected
    assert page.inner_text("#path") == str(path)
    assert (page.locator("script").count(), page.locator("img, h1 b").count()) == (3, 0)
    source = Path("report.html").read_text(encoding="ascii")
    assert not any(command in source for command in ("\x1b", "\n::", "##["))


def test_the_policy_lets_no_other_script_run(browser, open_report):
    open_report(save(GOOD))
    page = browser.new_page(offline=True)
    page.set_content(Path("report.html").read_text().replace("</body>", "<script>window.ran = 1</script></body>"))
    assert page.locator(".box.op").count() == 3
    assert page.evaluate("window.ran") is None
    page.close()
