"""What the page is given to draw."""

import hashlib
import json
import math
import re
from dataclasses import replace

import pytest

from qnnlint.report import Report
from qnnlint.report.html.content import content
from tests.helpers import GOOD, ROOT, lint_text, run_cli, save
from tests.report.html.models import layered


def result_of(*arguments):
    page = run_cli(*arguments, "--format=html").out
    return json.loads(re.search(r'id="content">(.*)</script>', page)[1])["results"][0]


def groups(boxes):
    for box in boxes:
        if isinstance(box, dict):
            yield box
            yield from groups(box["children"])


def op_types(graph, box):
    return [graph["ops"][op]["type"] for op in box["children"]]


@pytest.mark.parametrize(("layers", "ops_per_layer", "island_every"), [(1, 3000, 1), (600, 3, 1), (40, 50, 100)])
def test_every_op_is_in_one_box_and_no_level_is_long(workdir, layers, ops_per_layer, island_every):
    graph = result_of(layered(layers, ops_per_layer, island_every))["graph"]
    levels = [graph["boxes"], *(group["children"] for group in groups(graph["boxes"]))]
    drawn = sorted(box for level in levels for box in level if isinstance(box, int))
    assert drawn == list(range(layers * ops_per_layer + 4))
    assert max(map(len, levels)) <= 32


def test_a_large_partition_is_divided_by_module(workdir):
    last_partition = result_of(layered(4, 20, island_every=100))["graph"]["boxes"][-2]
    assert [group["title"] for group in groups(last_partition["children"])] == ["layer.1", "layer.2", "layer.3"]


def test_separate_fallbacks_are_separate_islands(workdir):
    body = "a = Tanh(x) b = Hardmax(a) c = Acos(a) d = Cosh(c) y = Add(b, d)"
    graph = result_of(save(f"model (float[1,8] x) => (float[1,8] y) {{ {body} }}"))["graph"]
    between = graph["boxes"][2]
    assert between["title"] == "2 CPU islands"
    assert sorted(op_types(graph, island) for island in between["children"]) == [["Acos", "Cosh"], ["Hardmax"]]


def test_the_graph_stays_connected_through_the_layout_rewrite(workdir):
    model = save("""
model (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {2}> {
    a = Conv(x, w)  b = Tanh(a)  c = Acos(b)  d = Conv(c, w)  y = Hardmax(d)
}""")
    graph = result_of(model)["graph"]
    assert [edge[:2] for edge in graph["edges"]] == [[op, op + 1] for op in range(len(graph["ops"]) - 1)]
    crossing = {graph["tensors"][tensor][0] for _, _, tensor, crosses, _ in graph["edges"] if crosses}
    assert crossing == {each["name"] for each in run_cli(model, "--format=json").results[0]["placement"]["crossings"]}


def test_an_if_stands_for_its_branches(workdir):
    model = save("""
model (float[1,8] x, bool c) => (float[1,8] y) {
    [choice] y = If(c) <
        then_branch = a () => (float[1,8] p) { [inner] p = Hardmax(x) },
        else_branch = b () => (float[1,8] q) { q = Tanh(x) }>
}""")
    (op,) = (op for op in result_of(model)["graph"]["ops"] if op["kind"] == "cpu")
    assert (op["name"], "inner" in op["others"]) == ("choice", True)


def test_the_layout_library_is_unmodified():
    vendor = ROOT / "qnnlint/report/html/vendor"
    assert hashlib.sha256((vendor / "dagre.min.js").read_bytes()).hexdigest() in (vendor / "README.md").read_text()


def test_a_figure_that_is_not_finite_leaves_the_content_valid():
    figures = {"cosine": math.nan, "sqnr_db": math.nan, "max_error": math.inf, "agreement": None}
    output = {"name": "y", "comparison": "backend", "worst": figures, "median": figures, "worst_sample": "a"}
    output |= {"fault": "it is NaN", "faulty_samples": 1, "changed_samples": None}
    accuracy = {"samples": 1, "samples_given": 1, "state": {}, "outputs": [output]}
    result = replace(lint_text(GOOD), accuracy=accuracy | {"layers": [], "searches": [], "notes": []})
    assert "nan dB" in json.dumps(content(Report([result], {})), allow_nan=False)
