import json

import pytest

from qnnlint.qnn.support import table
from qnnlint.target import MEASURED_RUNTIME
from tools.probe.__main__ import FORMS, benches, committed, probe_of
from tools.probe.ops_page import OPS_PAGE, ops_page
from tools.probe.ranks import Point, compile_all
from tools.probe.tables import entry, render

LOW, HIGH = {"ranks": "++-----"}, {"ranks": "+++++F-"}


def test_the_newest_table_covers_every_form():
    assert set(table.support_table(MEASURED_RUNTIME).contents["forms"]) == set(FORMS)


@pytest.mark.parametrize("path", sorted(table.DATA.glob("2.*.json")), ids=lambda path: path.stem)
def test_a_table_is_as_the_probe_writes_it(path):
    text = path.read_text(encoding="utf-8")
    contents = json.loads(text)
    assert (contents["format"], contents["runtime"]) == (table.FORMAT, path.stem)
    assert render(contents) == text


def test_the_ops_page_is_current():
    assert OPS_PAGE.read_text(encoding="utf-8") == ops_page(), "run: python -m tools.probe.ops_page"


def test_an_entry_names_only_the_unusual_classes():
    measured = {"v68": {"bool": LOW}, "v73": {"bool": HIGH}, "v75": {"bool": HIGH}}
    assert entry(measured) == {"bool": {"*": HIGH, "v68": LOW}}


def test_an_older_release_keeps_only_its_differences():
    newest = {"v68": {"bool": LOW, "int32": LOW}, "v73": {"bool": HIGH, "int32": LOW}}
    assert entry(newest, newest) == {}
    assert entry({"v68": {"bool": LOW}, "v73": {"bool": LOW}}, newest) == {"bool": {"v73": LOW}, "int32": {"*": {}}}


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("form", "chip_class"),
    [("Floor", "v73"), ("Neg", "v68q"), ("Pad in edge mode", "gpu"), ("MatMul", "v73"), ("AveragePool", "v68q")],
)
def test_measuring_again_gives_the_table(form, chip_class):
    assert probe_of(form).rows(benches()[chip_class]) == committed(form, chip_class) != {}


@pytest.mark.compiler
def test_halving_finds_the_probe_that_fails():
    points = [Point("Mean", "float32", 2), Point("Mean", "float16", 2), Point("Mean", "float32", 3)]
    assert list(compile_all(points, benches()["v73"]).values()) == [table.ACCEPTED, table.FAILS, table.ACCEPTED]
