"""Getting from a finding to its nodes and back, on any screen, and choosing among results."""

import pytest

from tests.helpers import GOOD, ISLAND, save
from tests.report.html.models import layered
from tests.report.html.reading import has_focus, is_in_sight, open_view, scrolls_sideways, selected, titles

slow = pytest.mark.slow


def island(layer):
    return f"Hardmax /layer.{layer}/block/Hardmax_11"


@pytest.mark.parametrize(
    ("width", "height"),
    [
        (390, 844),
        *(pytest.param(*size, marks=slow) for size in [(940, 700), (390, 600), (600, 844), (801, 600), (844, 390)]),
    ],
)
def test_a_finding_brings_its_node_into_sight_beside_the_card(open_report, width, height):
    page = open_report(layered(5, 12), "--soc=60", "--soc=57", width=width, height=height)
    for control, layer in ((".finding .heading", 0), ("#next", 1), (".finding .link:has-text('layer.2')", 2)):
        page.click(control)
        assert selected(page) == island(layer)
        assert is_in_sight(page, ".box.selected .body")
        assert is_in_sight(page, "#inspector .top")
    assert not scrolls_sideways(page)


@pytest.mark.parametrize("width", [390, 940])
@slow
def test_closing_the_card_or_following_a_link_keeps_the_place_and_the_focus(open_report, width):
    page = open_report(layered(5, 12), width=width)
    page.press(".finding .heading", "Enter")
    page.keyboard.press("n")

    page.press("#inspector .close", "Enter")
    assert (page.is_visible("#inspector"), page.inner_text("#position")) == (False, "2 of 5")
    assert page.text_content(".box:focus > title") == island(1)
    page.keyboard.press("n")
    assert (selected(page), has_focus(page, ".box.selected")) == (island(2), True)

    page.press("#inspector h4:text-is('Reads') + ul .link", "Enter")
    assert (selected(page), page.inner_text("#position")) == ("Tanh /layer.2/block/Tanh_10", "3 of 5")
    assert has_focus(page, ".box.selected")
    page.keyboard.press("n")
    assert selected(page) == island(3)

    page.press("#inspector .fault .link", "Enter")
    assert (selected(page), page.inner_text("#position")) == (island(3), "4 of 5")
    assert has_focus(page, ".finding.current .heading, #inspector .fault .link")
    assert is_in_sight(page, ".finding.current .message")

    page.keyboard.press("Escape")
    assert (page.is_visible("#inspector"), page.inner_text("#position"), has_focus(page, "body")) == (
        False,
        "4 of 5",
        False,
    )


@slow
def test_escape_works_from_the_search_fields(open_report):
    page = open_report(layered(5, 12), width=390)
    boxes = page.locator(".box").count()
    page.fill("#node-search", "Tanh_7")
    page.keyboard.press("Enter")
    assert page.locator(".box").count() > boxes
    page.keyboard.press("Escape")
    assert (page.input_value("#node-search"), page.is_visible("#inspector")) == ("", False)
    assert (page.locator(".box").count(), has_focus(page, "#canvas")) == (boxes, True)

    page.fill("#finding-search", "nothing has this")
    page.keyboard.press("Escape")
    assert page.locator(".finding:visible").count() == 2


@slow
def test_the_keyboard_opens_boxes_and_pans(open_report):
    page = open_report(layered(3, 20))
    page.focus("#canvas")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert titles(page, ".box.open:focus") == ["NPU partition 1"]
    before = page.locator(".box.input").bounding_box()
    page.keyboard.press("ArrowDown")
    assert page.locator(".box.input").bounding_box()["y"] < before["y"]


@slow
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
    page.fill("#finding-search", " layer.4 ")
    assert rules() == ["unsupported-op"]
    page.select_option("#rule", "many-partitions")
    assert page.inner_text("#no-findings:visible") == "No finding passes the filters."


def test_the_chip_table_names_products_and_its_figures(open_report):
    page = open_report(save(ISLAND), "--soc=60", "--soc=SM8650", "--soc=QCS6490")
    assert page.locator("#overview a").all_inner_texts() == ["Snapdragon X Elite", "Snapdragon 8 Gen 3", "QCS6490"]
    heads = page.locator("#overview thead th").all_inner_texts()
    row = dict(zip(heads, page.locator("#overview tbody tr:last-child > *").all_inner_texts(), strict=True))
    assert [row[head] for head in ("Compute on the NPU", "Partitions", "Nodes on the CPU")] == ["0%", "0", "3"]


@slow
def test_the_chosen_result_and_view_are_in_the_url(open_report):
    models = save(GOOD, "a #1 & b.onnx"), save(ISLAND, "b.onnx"), "absent.onnx"
    page = open_report(*models, "--soc=60", "--soc=QCS6490")
    assert "Snapdragon X Elite" in page.inner_text("#overview thead")
    assert "share of the compute on the NPU" in page.inner_text("#overview .caption")

    def choose(model, column):
        page.locator("#overview tr", has_text=model).locator("a").nth(column).press("Enter")
        page.wait_for_selector("#overview [aria-current=true]:focus")

    choose("absent.onnx", 0)
    assert (page.inner_text("#errors").startswith("Not checked: "), page.is_visible("#no-graph")) == (True, True)
    choose("a #1", 1)
    assert page.url.endswith("#model=a+%231+%26+b.onnx&target=qnn-htp&soc=QCS6490")
    open_view(page, "Memory")
    page.reload()
    assert (page.inner_text("#path"), page.inner_text("#target")) == ("a #1 & b.onnx", "on QCS6490")
    assert page.inner_text("#tabs [aria-current=true]") == "Memory"
    page.go_back()
    page.wait_for_selector("#graph")
    assert titles(page, ".box.op.cpu") == ["Relu"]
    page.goto(page.report.as_uri() + "#model=gone.onnx&view=%")
    page.wait_for_selector("#errors p, .finding")
