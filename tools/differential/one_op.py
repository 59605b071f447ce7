"""Models of a single op, plain or as a QDQ group."""

import importlib
import pkgutil
import random
from collections.abc import Iterator, Sequence

import onnx

from tools.differential import generators
from tools.differential.builder import InvalidModelError
from tools.differential.case import GENERATORS, WEIGHTS, Case
from tools.differential.runner import Measure, Sample, cpu_op_types, outcome

MEASURES: dict[str, Measure] = {"outcome": outcome, "CPU op types": cpu_op_types}

# One chip of each architecture, with and without float.
CHIP_WEIGHTS = {60: 10, 30: 2, 36: 1, 57: 1, 69: 1, 88: 2, 103: 1, 93: 2, 54: 0.5, 68: 2, 95: 0.5}
_FORM_WEIGHTS = {"plain": 55, "qdq": 40, "weight-only": 5}
_DYNAMIC_SHARE = 0.02
_ATTEMPTS = 200


def draw(op_type: str, rng: random.Random) -> Case:
    """Draw until ONNX accepts the model."""
    for _ in range(_ATTEMPTS):
        form = rng.choices(list(_FORM_WEIGHTS), list(_FORM_WEIGHTS.values()))[0]
        case = Case(op_type, rng, rng.randint(11, 23), form)
        try:
            rng.choice(GENERATORS[op_type])(case)
        except InvalidModelError as error:
            complaint = error
        else:
            return case
    raise InvalidModelError(f"no valid {op_type} in {_ATTEMPTS} attempts: {complaint}")


def _open_first_dimension(model: onnx.ModelProto) -> None:
    """Make the first input's first size symbolic, and leave the shapes that follow from it to inference."""
    graph = model.graph
    if graph.input and graph.input[0].type.tensor_type.shape.dim:
        graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
        for value in (*graph.value_info, *graph.output):
            value.type.tensor_type.ClearField("shape")


def load_generators() -> None:
    for module in pkgutil.iter_modules(generators.__path__):
        importlib.import_module(f"{generators.__name__}.{module.name}")


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """`ops` holds op types or generator modules. A model depends only on the seed, its op and its number."""
    load_generators()
    families = {op: {op, *(maker.__module__.rpartition(".")[2] for maker in GENERATORS[op])} for op in GENERATORS}
    if unknown := set(ops).difference(*families.values()):
        raise SystemExit(f"no generator for {', '.join(sorted(unknown))}")
    wanted = sorted(op for op, names in families.items() if not ops or names.intersection(ops))
    drawn = dict.fromkeys(wanted, 0)
    for op_type in random.Random(seed).choices(wanted, [WEIGHTS[op] for op in wanted], k=count):
        drawn[op_type] += 1
        name = f"{op_type}-{seed}-{drawn[op_type]}"
        rng = random.Random(name)
        soc = rng.choices(list(CHIP_WEIGHTS), list(CHIP_WEIGHTS.values()))[0]
        model = draw(op_type, rng).model()
        if rng.random() < _DYNAMIC_SHARE:
            _open_first_dimension(model)
        yield Sample(name, op_type, model, soc)
