"""What the drawing and a node's card say."""

import pytest

from qnnlint.engine import analysis
from tests.helpers import GOOD, ISLAND, lint_text, save
from tests.report.html.models import layered
from tests.report.html.reading import bytes_in, is_in_sight, scrolls_sideways, titles

SIGNED_SCALE = """
model (uint16[1,4] x) => (uint16[1,4] y)
<float s = {0.1}, uint16 z = {0}, int8 wz = {0}, int8[4] gamma = {1, 2, 3, 4}> {
    a = DequantizeLinear(x, s, z)
    g = DequantizeLinear(gamma, s, wz)
    [norm] n = LayerNormalization(a, g)
    y = QuantizeLinear(n, s, z)
}"""
# `a` is read twice on the CPU and twice in the next partition.
FANNED_OUT = """
model (float[1,256] x) => (float[1,256] y) {
    a = Tanh(x)  b = Hardmax(a)  c = Acos(a)  d = Add(b, a)  e = Mul(c, a)  y = Sub(d, e)
}"""
CONSTANT_PICK = """
model (float[1,4] x) => (float[1,4] y) <float[1,4] scores = {1, 3, 2, 0}> {
    [pick] best = Hardmax(scores)
    [scale] y = Mul(x, best)
}"""


def edges(page):
    """The names of the tensors on the edges."""
    return sorted(title.split(":")[0] for title in page.locator(".edge > title").all_text_contents())


def assert_bytes_add_up(page):
    header = page.text_content("#figures li:has-text('copied') b")
    labels = page.locator("#scene .copied:visible").all_text_contents()
    hidden = page.text_content("#long-label").partition("(")[2].rstrip(")")
    sizes = [bytes_in(text.removesuffix(" copied inside")) for text in filter(None, [*labels, hidden])]
    assert sum(sizes) == bytes_in(header)
    return bytes_in(header)


def test_a_small_model_is_drawn_whole(open_report):
    page = open_report(save(ISLAND))
    assert "in 2 partitions, 1 warning" in page.inner_text("#verdict")
    assert titles(page, ".box.open") == ["NPU partition 1", "CPU island", "NPU partition 2"]
    assert titles(page, ".box.op") == ["x", "Sigmoid", "Hardmax", "Tanh", "y"]
    assert titles(page, ".box.op.cpu") == ["Hardmax"]
    assert page.locator(".edge.crossing text").all_text_contents() == ["32 B", "32 B"]
    page.click(".box.op.cpu")
    assert "copied, 32 B" in page.inner_text("#inspector")


def test_a_node_on_the_cpu_shows_its_reason_and_its_constants(open_report):
    page = open_report(save(SIGNED_SCALE), "--ignore=unsupported-op")
    (reason,) = (it["reason"] for it in page.run.results[0]["placement"]["cpu_nodes"] if it["name"] == "norm")
    page.click(".box.op:has-text('norm')")
    assert reason in page.inner_text("#inspector")
    assert page.inner_text("h4:text-is('Constant inputs') + ul") == "gamma\nint8[4], quantised per-tensor"


@pytest.mark.slow
def test_a_node_that_stops_the_session_shows_why(open_report):
    model = "model (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {2}> { [conv] y = Conv(x, w) }"
    page = open_report(save(model), "--soc=QCS6490")
    finding = page.run.results[0]["findings"][0]
    page.click(".box.op:has-text('conv')")
    card = page.inner_text("#inspector")
    assert all(text in card for text in (finding["message"], finding["help"].split("\n")[0], "w\nfloat32[1, 1, 1, 1]"))


@pytest.mark.parametrize(
    "model",
    [lambda: save(FANNED_OUT), lambda: layered(5, 8), pytest.param(lambda: layered(70, 2), marks=pytest.mark.slow)],
    ids=["shared copies", "long edges", "partitions in closed boxes"],
)
def test_the_bytes_in_the_header_are_those_on_the_edges(open_report, model):
    page = open_report(model())
    assert assert_bytes_add_up(page) == sum(it["bytes"] for it in page.run.results[0]["placement"]["crossings"])
    page.locator(".box[aria-expanded]").first.press("Enter")
    assert_bytes_add_up(page)


@pytest.mark.slow
def test_long_edges_can_be_hidden(open_report):
    page = open_report(layered(4, 20))
    assert page.locator(".edge.long:visible").count() == 2  # the mask, to the third and fourth layers
    page.uncheck("#long-edges")
    assert page.locator(".edge.long:visible").count() == 0
    assert_bytes_add_up(page)


@pytest.mark.compiler
@pytest.mark.slow
def test_a_node_that_the_runtime_did_not_fold_is_drawn(open_report):
    limit = "--session-option=optimization.constant_folding_max_output_size_in_bytes=1"
    page = open_report(save(CONSTANT_PICK), limit, "--runtime-check", "--runs=0")
    assert (titles(page, ".box.op.cpu"), titles(page, ".box.op.qnn")) == (["Hardmax"], ["Mul"])
    assert (edges(page), assert_bytes_add_up(page)) == (["best", "x", "y"], 16)
    assert "not as predicted" in page.inner_text("#basis")
    page.click(".box.op.cpu")
    assert "optimised away, but the runtime check saw it here" in page.inner_text("#inspector")


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize(
    ("model", "chip", "predicted_for", "on_cpu", "on_npu", "tensors"),
    [
        (ISLAND, "x-elite", {"soc": "QCS6490"}, ["Hardmax"], ["Sigmoid", "Tanh"], "a b x y"),
        (ISLAND, "QCS6490", {"soc": "x-elite"}, ["Sigmoid", "Hardmax", "Tanh"], [], "a b x y"),
        (
            CONSTANT_PICK,
            "x-elite",
            {"session_options": {"optimization.disable_specified_optimizers": "ConstantFolding"}},
            [],
            ["Mul"],
            "x y",
        ),
    ],
    ids=["taken", "refused", "folded"],
)
def test_the_graph_follows_the_runtime(open_report, monkeypatch, model, chip, predicted_for, on_cpu, on_npu, tensors):
    """The runtime is the real one, and the prediction is made wrong by making it for another target."""
    place, other = analysis.place, lint_text(model, **predicted_for).target
    monkeypatch.setattr(analysis, "place", lambda graph, _: place(graph, other))
    page = open_report(save(model), "--soc", chip, "--runtime-check", "--runs=0")
    assert page.run.results[0]["runtime"]["placement"]["differences"]
    assert (titles(page, ".box.op.cpu"), titles(page, ".box.op.qnn"), edges(page)) == (on_cpu, on_npu, tensors.split())
    assert_bytes_add_up(page)


@pytest.mark.slow
def test_six_thousand_nodes_stay_readable_and_a_finding_leads_to_its_nodes(open_report):
    page = open_report(layered(60, 100, island_every=20))
    assert page.locator(".box").count() < 20
    page.click(".finding.warning .heading")
    assert page.inner_text("#position") == "1 of 3"
    page.click(".finding .link:has-text('/layer.40/block/Hardmax_99')")
    assert page.inner_text("#position") == "3 of 3"
    assert is_in_sight(page, ".box.selected .body")
    assert "layer.40.block" in page.inner_text("#inspector")
    assert page.locator(".box.marked").count() == 3

    page.fill("#node-search", "LAYER.33/block/Tanh_57")
    page.press("#node-search", "Enter")
    assert page.text_content(".box.selected > title") == "Tanh /layer.33/block/Tanh_57"
    assert is_in_sight(page, ".box.selected .body")
    assert page.locator(".box").count() < 80


@pytest.mark.slow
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


@pytest.mark.slow
def test_two_fingers_zoom(open_report):
    page = open_report(save(GOOD), width=390)
    before, touch = page.locator(".box.op.qnn").bounding_box(), page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 50), ("touchMove", 100), ("touchEnd", None)):
        points = [{"x": x, "y": before["y"]} for x in (100, 100 + gap)] if gap else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert page.locator(".box.op.qnn").bounding_box()["width"] == pytest.approx(2 * before["width"], abs=4)


@pytest.mark.slow
def test_long_names_stay_inside_their_boxes(open_report):
    name = "W" * 200
    page = open_report(save(f"model (float[1,8] {name}) => (float[1,8] y) {{ [{name}] y = Relu({name}) }}"), width=390)
    widths = page.locator(".box.op").evaluate_all("boxes => boxes.map((box) => box.getBBox().width)")
    assert (len(set(widths)), scrolls_sideways(page)) == (1, False)
