"""Everyday blocks as exporters spell them at opsets 11 to 23, in float or through ONNX Runtime's quantiser."""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence

import onnx

from tools.differential.builder import InvalidModelError
from tools.differential.graphs.network import dims
from tools.differential.graphs.quantiser import quantise_with
from tools.differential.runner import Sample
from tools.sweep.blocks import arithmetic, movement, sequences, vision  # noqa: F401 - importing registers their blocks
from tools.sweep.blocks.export import BLOCKS, Export
from tools.sweep.comparison import input_sets

_MOST_ELEMENTS = 40_000
_CHANNELS = (1, 2, 3, 3, 4, 6, 8, 10, 12, 16, 16, 24, 32, 40, 64)
_SIDES = (4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 20, 24, 28, 32)
_WIDTHS = (8, 12, 16, 20, 24, 32, 36, 48, 50, 64, 80, 96, 100, 128)
_QUANTISED_SHARE = 0.55


def _shape(rng: random.Random, rank: int) -> list[int]:
    batch, side = rng.choice([1, 1, 1, 1, 2]), rng.choice(_SIDES)
    return {
        2: [rng.choice([1, 1, 4, 12]), rng.choice(_WIDTHS)],
        3: [batch, rng.choice(_CHANNELS + _SIDES), rng.choice(_WIDTHS)],
        4: [batch, rng.choice(_CHANNELS), side, rng.choice([side, rng.choice(_SIDES)])],
        5: [batch, rng.choice(_CHANNELS[:9]), rng.choice([2, 4, 5]), *rng.choices(_SIDES[:7], k=2)],
    }[rank]


def _float_model(rng: random.Random, wanted: Sequence[str]) -> onnx.ModelProto:
    """One to three blocks in a row, one of them among the `wanted` if any are."""
    net = Export(rng, rng.randint(11, 23))
    x = net.new_input(_shape(rng, rng.choices([2, 3, 4, 5], [2, 7, 10, 1])[0]))
    length = rng.choice([1, 1, 2, 2, 3])
    chosen = rng.randrange(length)
    for place in range(length):
        names = wanted if wanted and place == chosen else BLOCKS
        if not (fitting := [BLOCKS[name] for name in names if len(dims(x)) in BLOCKS[name].ranks]):
            raise InvalidModelError("no block takes this rank")
        net.activations.append(x)
        x = rng.choices(fitting, [each.weight for each in fitting])[0].build(net, x)
        if min(dims(x), default=0) < 1 or math.prod(dims(x)) > _MOST_ELEMENTS:
            raise InvalidModelError("the result is empty or too large")
    net.output(x)
    return net.model()


def _quantised(model: onnx.ModelProto, rng: random.Random) -> onnx.ModelProto:
    """With the settings that users choose, now and then with a node or a kind of op left in float."""
    per_channel = rng.random() < 0.4
    settings = {
        "activation_type": rng.choices(["QUInt8", "QUInt16", "QInt8", "QInt16"], [10, 10, 1, 0.3])[0],
        "weight_type": rng.choices(["QInt8", "QUInt8", "QInt16"], [10, 10 * (not per_channel), 1])[0],
        "per_channel": per_channel,
        "activation_symmetric": rng.random() < 0.08,
        "keep_removable_activations": rng.random() < 0.1,
    }
    left_out, way = rng.choice(model.graph.node), rng.random()
    if way < 0.12:
        settings["nodes_to_exclude"] = [left_out.name]
    elif way < 0.2:
        settings["op_types_to_quantize"] = sorted({node.op_type for node in model.graph.node} - {left_out.op_type})
    sets = input_sets(model)
    return quantise_with(model, sets if rng.random() < 0.7 else sets[:1], **settings)


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds names of blocks. A model depends only on the seed, `ops` and its number."""
    if unknown := set(ops).difference(BLOCKS):
        raise SystemExit(f"no block called {', '.join(sorted(unknown))}")
    for number in range(count):
        name = f"blocks-{seed}-{number}"
        rng, model = random.Random(name), None
        while model is None:
            with contextlib.suppress(InvalidModelError):
                plain = _float_model(rng, ops)
                model = _quantised(plain, rng) if rng.random() < _QUANTISED_SHARE else plain
        yield Sample(name, "blocks", model)
