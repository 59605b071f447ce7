"""Same meaning, same verdict: a respelling changes the lint's answer only where it changes the runtime's."""

import onnx
import pytest

from tests.helpers import parse
from tools import spellings
from tools.sweep.comparison import random_feeds, relative_error

pytestmark = pytest.mark.compiler

MODEL = """<ir_version: 8, opset_import: ["": 12]>
g (float[1,2,6,6] x) => (float[1,2,1] y) <float[2,2,1,3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}> {
  a = Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, w)
  b = AveragePool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(a)
  c = ReduceSum<axes = [-1], keepdims = 0>(b)
  y = ReduceMax<axes = [2]>(c)
}"""


@pytest.mark.parametrize("respell", spellings.SPELLINGS, ids=lambda respell: respell.__name__)
def test_a_respelling_changes_the_file_and_not_the_result(respell, simulator):
    model, other = parse(MODEL), parse(MODEL)
    respell(other)
    onnx.checker.check_model(other, full_check=True)
    assert other != model
    expected, actual = (simulator.cpu(each, random_feeds(model)).outputs[0] for each in (model, other))
    assert relative_error(expected, actual) < 1e-6


def changes(samples, simulator):
    return [change for sample in samples for change in spellings.needless_changes(sample, simulator)]


@pytest.mark.slow
def test_the_examples_of_defects(simulator):
    assert changes(spellings.defect_samples(), simulator) == []


def test_seeded_models(simulator):
    assert changes(spellings.samples(seed=5, count=200), simulator) == []
