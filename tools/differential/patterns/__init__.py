"""Models of one pattern that the provider fuses, or of a near miss."""

import random
from collections.abc import Iterator, Sequence

from qnnlint.placement.placement import Placement
from qnnlint.qnn.fusions import hard_swish
from tools import oracle
from tools.differential import whole_graph
from tools.differential.builder import InvalidModelError
from tools.differential.patterns import arithmetic, movement, quantisation  # noqa: F401 - importing registers them
from tools.differential.patterns.sketch import PATTERNS, Sketch
from tools.differential.runner import Measure, Sample

_FORMS = {"float32": 6, "float16": 1.5, "qdq": 2.5}
_CHIPS = {60: 12, 30: 2, 69: 1, 88: 1, 93: 1.5, 68: 1.5}
# The provider takes these patterns' parts one by one too, so they are not modelled.
_WITHOUT_EFFECT = {"OrtNodeUnit", "ChannelShuffleFusion", "ReshapeGemmFusionGroup", "ReshapeTransposeFusion"}


def fusions(placement: Placement, verdict: oracle.Verdict) -> tuple[list[str], list[str]] | None:
    """The kinds of fusion in the partitions, as the provider's op trace names them."""
    if verdict.session != "ok" or placement.session != "ok" or verdict.trace is None:
        return None
    real = {op["node_group_type"] for part in verdict.trace["subgraph_traces"] for op in part["op_mappings"]}
    predicted = {unit.fusion for partition in placement.partitions for unit in partition if unit.fusion}
    return sorted(predicted - {hard_swish.NAME}), sorted(real - _WITHOUT_EFFECT)


MEASURES: dict[str, Measure] = {"fusions": fusions, **whole_graph.MEASURES}


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds names of patterns. A model depends only on the seed, its pattern and its number."""
    if unknown := set(ops).difference(PATTERNS):
        raise SystemExit(f"no pattern called {', '.join(sorted(unknown))}")
    wanted = sorted(ops or PATTERNS)
    for number in range(count):
        turn, place = divmod(number, len(wanted))
        name = f"{wanted[place]}-{seed}-{turn}"
        rng = random.Random(name)
        soc = rng.choices(list(_CHIPS), list(_CHIPS.values()))[0]
        while True:
            form = rng.choices(list(_FORMS), list(_FORMS.values()))[0]
            try:
                model = Sketch(rng, rng.randint(11, 23), form).around(PATTERNS[wanted[place]])
            except InvalidModelError:
                continue
            yield Sample(name, wanted[place], model, soc)
            break
