"""Work grows in step with the graph. Calls are counted, since a clock would be at the machine's mercy."""

import cProfile
import pstats

import pytest

import qnnlint
from tests.helpers import parse

LAYERS = {
    "healthy": "a{0} = Tanh(t{0})  t{1} = Add(a{0}, t{0})",
    "alternating": "a{0} = Tanh(t{0})  t{1} = Softsign(a{0})",
    "data-dependent": "a{0} = NonZero(t{0})  b{0} = Cast<to = 1>(a{0})  c{0} = ReduceSum<keepdims = 0>(b{0})"
    "  t{1} = Add(t{0}, c{0})",
    "channels-last": "a{0} = MaxPool<kernel_shape = [1, 1]>(t{0})  t{1} = Erf(a{0})",
}


def calls(layer, depth):
    body = "\n".join(layer.format(number, number + 1) for number in range(depth))
    model = parse(f"g (float[1,8,4,4] t0) => (float[1,8,4,4] t{depth}) {{ {body} }}")
    with cProfile.Profile() as profile:
        assert not qnnlint.lint(model).errors
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_four_times_the_nodes_take_four_times_the_work(layer):
    calls(layer, 1)  # imports
    assert calls(layer, 400) < 4.2 * calls(layer, 100)
