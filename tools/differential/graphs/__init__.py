"""Models of many ops: layers of real networks, mixed with what the runtime rewrites and what falls back.

But for the `spliced` form, every model runs on the CPU provider with any float inputs, and with 1 for a symbolic size.
"""

import random
from collections.abc import Iterator, Sequence

import onnx

from tools.differential import whole_graph
from tools.differential.builder import InvalidModelError
from tools.differential.graphs import fallbacks, layers, rewrites, spliced  # noqa: F401 - importing registers their blocks
from tools.differential.graphs.network import BLOCKS, Network
from tools.differential.graphs.quantiser import quantise
from tools.differential.runner import Sample

MEASURES = whole_graph.MEASURES

_FORMS = {"float32": 42, "float16": 8, "qdq": 22, "quantiser": 16, "weight-only": 3, "dynamic": 9}
_SPLICED = "spliced"  # only on request
_FLOAT_CHIPS = {60: 12, 30: 1, 36: 1, 57: 2, 69: 2, 88: 2}
_INTEGER_CHIPS = {93: 3, 68: 3, 54: 1}
_OPSETS = {11: 2, 12: 1, 13: 3, 14: 1, 15: 1, 16: 1, 17: 4, 18: 3, 19: 2, 20: 3, 21: 4, 22: 2, 23: 2}


def draw(rng: random.Random, form: str, wanted: Sequence[str] = ()) -> onnx.ModelProto:
    """One model. `wanted` names blocks to draw far more often."""
    if form == _SPLICED:
        return spliced.draw(rng)
    opset = rng.choices(list(_OPSETS), list(_OPSETS.values()))[0]
    network = Network(rng, max(opset, 13) if form == "quantiser" else opset, form)
    hostility = rng.choice([0.0, 0.5, 1.0, 1.0, 2.5])
    weights = [
        block.weight * (hostility if block.falls_back else 1) + 20 * (name in wanted) for name, block in BLOCKS.items()
    ]
    steps = rng.randint(3, 11)
    while steps:
        steps -= network.extend(rng.choices(list(BLOCKS.values()), weights)[0])
    model = network.finish()
    return quantise(model, rng) if form == "quantiser" else model


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds names of blocks or forms. A model depends only on the seed, `ops` and its number."""
    if unknown := set(ops).difference(BLOCKS, _FORMS, [_SPLICED]):
        raise SystemExit(f"no block or form called {', '.join(sorted(unknown))}")
    forms = {form: weight for form, weight in {**_FORMS, _SPLICED: 50}.items() if form in ops} or _FORMS
    for number in range(count):
        name = f"graph-{seed}-{number}"
        rng = random.Random(name)
        form = rng.choices(list(forms), list(forms.values()))[0]
        quantised = form in ("qdq", "quantiser")
        chips = _INTEGER_CHIPS if rng.random() < (0.2 if quantised else 0.03) else _FLOAT_CHIPS
        soc = rng.choices(list(chips), list(chips.values()))[0]
        options = {"offload_graph_io_quantization": "0"} if quantised and rng.random() < 0.25 else {}
        while True:
            try:
                model = draw(rng, form, ops)
            except InvalidModelError:
                continue
            yield Sample(name, form, model, soc, options)
            break
