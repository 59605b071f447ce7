"""The search field above the graph."""

import pytest

from tests.helpers import parse, save
from tests.report.html.reading import selected

MODEL = """
model (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] kernel = {2}, float[1] one = {1}, float[1] spare = {3}> {
    [act_10] a = Tanh(x)
    [conv] b = Conv(a, kernel)
    [norm] c = BatchNormalization(b, one, one, one, one)
    [copy] d = Identity(c)
    [twin] same = Sigmoid(d)
    [act_1] gate = Sigmoid(d)
    [gate_mul] e = Mul(gate, same)
    [literal] half = Constant<value = float {0.5}>()
    [root] r = Sqrt(half)
    [shift] y = Add(e, r)
}"""


@pytest.fixture
def find(open_report):
    """Types into the search field and presses Enter. Returns the page, with the `suggestions` that it offered."""
    page = open_report(save(parse(MODEL)))

    def find(text):
        page.fill("#node-search", text)
        page.suggestions = page.locator("#suggestions li").all_inner_texts()
        page.keyboard.press("Enter")
        return page

    return find


def test_an_exact_name_comes_first_whatever_its_case_and_spaces(find):
    for text in ("act_1", "  ACT_1 ", "act_ 1\u00a0"):
        page = find(text)
        assert (page.suggestions, selected(page)) == (["act_1\nSigmoid", "act_10\nTanh"], "Sigmoid act_1")
    page.keyboard.press("Enter")
    assert (selected(page), page.inner_text("#position")) == ("Tanh act_10", "2 of 2")

    page.fill("#node-search", "act")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert selected(page) == "Sigmoid act_1"
    assert (find("  ").suggestions, page.is_visible("#stepper")) == ([], False)
    assert find("absent").suggestions == ["No node, tensor, op type or module matches."]


@pytest.mark.slow
def test_tensors_are_found(find):
    page = find("gate")
    assert page.suggestions == ["gate\ntensor \u00b7 float32[1, 1, 4, 4]", "gate_mul\nMul"]
    assert selected(page) == "Sigmoid act_1"
    assert page.inner_text(".explanation") == "gate (float32[1, 1, 4, 4]) is written by this op."
    assert selected(find("kernel")) == "Conv conv"
    assert selected(find("y")) == "float32[1, 1, 4, 4] y"
    assert "is a constant that no op reads" in find("spare").inner_text(".explanation")
    assert page.locator(".box.selected").count() == 0


@pytest.mark.slow
def test_a_node_that_was_optimised_away_is_explained(find):
    for name, why, shown in (
        ("norm", "ConvBNFusion: it is merged into the weights", "Conv conv"),
        ("copy", "EliminateIdentity: it changes nothing", "Sigmoid act_1"),
        ("twin", "another node computes the same", "Mul gate_mul"),
        ("root", "ConstantFolding: its result is the same on every run", "Add shift"),
        ("literal", "turns each Constant node into an initializer", "Add shift"),
    ):
        page = find(name)
        assert page.suggestions[0].endswith("optimised away")
        assert (why in page.inner_text(".explanation"), selected(page)) == (True, shown), name
