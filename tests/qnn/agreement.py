import onnx

import qnnlint
from tools import defects
from tools.sweep.comparison import relative_error, rounding_noise


def assert_lint_agrees_with_simulator(example, cause, simulator):
    """The example is wrong, with that cause as its only warning; or, without a cause, it is right and draws none."""
    error = defects.error_of(example, simulator, expect_wrong=bool(cause))
    assert (error > defects.WRONG) == bool(cause), error
    findings = defects.lint(example, defects.build(example)[0]).findings
    loud = [finding.cause for finding in findings if finding.severity != "note"]
    assert loud == [cause] * bool(cause), loud


def assert_fixed_model_is_right(example, simulator, folder):
    model, feeds = defects.build(example)
    onnx.save(model, folder / "bad.onnx")
    qnnlint.fix_model(folder / "bad.onnx", soc=60, output_model=folder / "fixed.onnx")
    expected = simulator.cpu(model, feeds).outputs
    actual = simulator.htp(onnx.load(folder / "fixed.onnx"), feeds).outputs
    for want, got, output in zip(expected, actual, model.graph.output, strict=True):
        assert relative_error(want, got, rounding_noise(model, output.name)) < defects.RIGHT
