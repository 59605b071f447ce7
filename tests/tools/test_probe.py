import pytest

from qnnlint.qnn.support import table
from qnnlint.target import MEASURED_RUNTIME
from tools.probe.__main__ import benches, render, rows_of
from tools.probe.forms import FORMS
from tools.probe.measure import Point, compile_all, measure
from tools.probe.ops_page import OPS_PAGE, ops_page


def test_the_table_is_of_the_measured_runtime_and_covers_every_form():
    contents = table.contents()
    assert (contents["format"], contents["runtime"]) == (table.FORMAT, MEASURED_RUNTIME)
    assert set(contents["forms"]) == set(FORMS)


def test_the_ops_page_is_current():
    assert OPS_PAGE.read_text(encoding="utf-8") == ops_page(), "run: python -m tools.probe.ops_page"


def test_rows_name_only_the_unusual_classes():
    def found(marks):
        return {Point("Not", "bool", rank): mark for rank, mark in enumerate(marks)}

    by_class = {"v68": found("++-----"), "v73": found("+++++F-"), "v75": found("+++++F-")}
    assert rows_of("Not", by_class) == {"bool": {"*": "+++++F-", "v68": "++-----"}}


@pytest.mark.compiler
def test_the_committed_file_is_as_the_probe_writes_it():
    assert render(table.contents()["forms"]) == table.DATA.read_text(encoding="utf-8")


@pytest.mark.compiler
@pytest.mark.parametrize(("form", "chip_class"), [("Floor", "v73"), ("Neg", "v68q"), ("Pad in edge mode", "gpu")])
def test_measuring_again_gives_the_table(form, chip_class):
    found = measure(form, benches()[chip_class], {})
    accepted = {point for point, mark in found.items() if mark == table.ACCEPTED}
    assert accepted
    assert accepted == {p for p in found if table.marks(form, p.element, chip_class)[p.rank] == table.ACCEPTED}


@pytest.mark.compiler
def test_halving_finds_the_probe_that_fails():
    points = [Point("Mean", "float32", 2), Point("Mean", "float16", 2), Point("Mean", "float32", 3)]
    assert list(compile_all(points, benches()["v73"]).values()) == [table.ACCEPTED, table.FAILS, table.ACCEPTED]
