"""The rewrite that a miscomputation names mends its bad example: the simulator then agrees with the original's CPU."""

import onnx
import pytest

from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.fix.verify import fitted
from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.target import make_target
from tests.helpers import save
from tools import defects
from tools.fix_rate import run_forked
from tools.sweep.comparison import relative_error, rounding_noise

# Their rewrites fit only other forms than the example's, such as a constant divisor.
UNMENDED = ("large-divisor", "small-divisor", "unequal-qdq-pair", "pool-window-beyond-input")
MENDABLE = {
    each.id: each
    for each in DEFECTS.values()
    if each.effect == "wrong" and each.rewrites and not each.fixed_in and each.id not in UNMENDED
}


@pytest.mark.compiler
@pytest.mark.parametrize("defect", MENDABLE.values(), ids=MENDABLE)
def test_the_rewrite_mends_the_bad_example(defect, simulator, tmp_path):
    example = defect.examples.bad
    model, feeds = defects.build(example)
    bounds = tuple(map(float, example.input_range.split(":"))) if example.input_range else None
    settings, fixed = Settings(input_ranges={"*": bounds} if bounds else {}), tmp_path / "fixed.onnx"
    target = make_target(soc=example.soc)
    result = fix_file(save(model, tmp_path / "model.onnx"), fixed, target, settings, unsafe=True, run=run_forked)
    assert (result.errors, result.fixes["rolled_back"]) == ((), [])
    assert defect.id not in [finding.cause for finding in result.findings]
    expected = simulator.cpu(model, feeds).outputs
    actual = simulator.htp(onnx.load(fixed), fitted([feeds], fixed)[0], int(example.soc)).outputs
    for want, got, output in zip(expected, actual, model.graph.output, strict=True):
        assert relative_error(want, got, rounding_noise(model, output.name)) < defects.RIGHT
