"""Every fix, on the real simulator. Cases that can share a model do, since starting the simulator is what costs."""

from functools import cache

import numpy as np
import onnx
import pytest

from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.fix.verify import fitted
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.inputs import generate_inputs
from qnnlint.runtime_check.numbers import compare
from qnnlint.target import make_target
from tests.fix.cases import CASES
from tests.helpers import lint_text, save
from tools import oracle
from tools.fix_rate import run_forked

TOGETHER = 16
# Whether these fail or split the graph depends on what else is in the model.
ALONE = ("quantise-per-channel", "end-in-reshape", "lower-mish", "plain-arg-max", "narrow-int64")


def batch_of(number):
    def kind(case):
        return case.opset, case.unsafe, case.soc, case.fix in ALONE and id(case)

    peers = [other for other, case in enumerate(CASES) if kind(case) == kind(CASES[number])]
    start = peers.index(number) // TOGETHER * TOGETHER
    return tuple(peers[start : start + TOGETHER])


def side_by_side(numbers):
    """One model of several cases, each with its number before its names, and their inputs and ranges."""
    whole, feeds, ranges = None, {}, {}
    for number in numbers:
        case, prefix = CASES[number], f"{number}_"
        model = case.model()
        given = {**generate_inputs(load_graph(model), 1, case.ranges), **(case.feeds or {})}
        feeds |= {prefix + name: array for name, array in given.items()}
        ranges |= {prefix + name: bounds for name, bounds in (case.ranges or {}).items()}
        for position, node in enumerate(model.graph.node):
            node.name = f"node{position}"
        model = onnx.compose.add_prefix(model, prefix)
        if whole is None:
            whole = model
        else:
            whole.graph.MergeFrom(model.graph)
    return whole, feeds, ranges


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    @cache
    def mend(numbers):
        folder, case = tmp_path_factory.mktemp("cases"), CASES[numbers[0]]
        model, feeds, ranges = side_by_side(numbers)
        original, fixed = save(model, folder / "model.onnx"), folder / "fixed.onnx"
        settings, target = Settings(input_ranges=ranges), make_target(soc=case.soc)
        result = fix_file(original, fixed, target, settings, unsafe=case.unsafe, run=run_forked)
        assert not result.errors
        real = oracle.ask(fixed, soc=case.soc, feeds=fitted([feeds], fixed)[0])
        assert real.outputs is not None, real.error or real.run_error
        expected = run_forked(original, feeds, None).outputs
        return (
            result,
            real,
            {name: (want, got) for (name, want), got in zip(expected.items(), real.outputs, strict=True)},
        )

    return mend


@pytest.mark.compiler
@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.fix for case in CASES])
def test_the_fixed_model_runs_wholly_and_rightly_on_htp(mended, number):
    result, real, outputs = mended(batch_of(number))
    prefix = f"{number}_"
    applied = [fix for fix in result.fixes["applied"] if fix["id"] == CASES[number].fix]
    assert any(not fix["nodes"] or any(name.startswith(prefix) for name in fix["nodes"]) for fix in applied)
    assert (real.cpu_compute, len(real.partitions), result.fixes["rolled_back"]) == ([], 1, [])
    own = [(name, *pair) for name, pair in outputs.items() if name.startswith(prefix)]
    assert own
    for name, want, got in own:
        found = compare(name, want, got.reshape(want.shape))
        if want.dtype.kind == "f":
            assert (found.nan, found.inf, found.problem) == (0, 0, "")
            assert found.relative_error < 0.02
        else:
            np.testing.assert_allclose(got.reshape(want.shape), want, atol=CASES[number].fix == "lower-qlinear")


@pytest.mark.parametrize(
    ("call", "soc", "safety"),
    [
        ("Softsign(x)", 60, "safe"),
        ("Erf(x)", 60, "unsafe"),
        ("Softsign(x)", 93, "unsafe"),  # the ops that replace it have to be quantised
        ("com.microsoft.Inverse(x)", 60, None),
    ],
)
def test_a_lint_offers_a_fix_only_where_there_is_one(call, soc, safety):
    (finding,) = lint_text(f"g (float[4,4] x) => (float[4,4] y) {{ y = {call} }}", soc=soc).findings
    assert (finding.fix and finding.fix.safety) == safety
