"""The distilling of Microsoft's results, on tallies and results that are made up here."""

import json
from collections import Counter
from pathlib import Path

from qnnlint.qnn.support.gpu_forms import Form
from tools.winml import distil, results


def test_a_mark_needs_a_clear_majority_and_an_invalid_case_refutes_nothing():
    seen = [Counter("+" * 19 + "F"), Counter("++--"), Counter("+xxx"), Counter("x"), Counter("FFF"), Counter("FF-")]
    forms = {Form("Abs", "float32", rank): marks for rank, marks in enumerate(seen)}
    forms[Form("Abs", "int8", 2)] = Counter("x")
    rows = json.loads(distil.render(forms))["forms"]["Abs"]
    assert rows == {"float32": {"*": {"ranks": "+?+.F-."}}, "int8": {"*": {"ranks": "..-...."}}}


def test_a_held_out_case_takes_its_twin_at_another_opset_with_it(monkeypatch):
    def result(opset, **conditions):
        return results.Result(results.Sheet(Path(), "Cast", "", opset, quantised=False), 0, conditions, True, True)

    monkeypatch.setattr(results, "held_out", lambda _: [result(13, rank=2)])
    twin, other = result(21, rank=2, saturate=1), result(21, rank=3, saturate=1)
    assert results.without_held_out(Path(), [twin, other]) == [other]
