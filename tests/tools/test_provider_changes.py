"""The search through the provider's fusions, and through it the boundaries of the defects that it found."""

import pytest

from tools.provider_changes.__main__ import declare_families, judge
from tools.provider_changes.family import FAMILIES
from tools.provider_changes.measuring import Measurer

pytestmark = pytest.mark.compiler

declare_families()
WRONG, RIGHT = "wrong, reported", "right"

# For each family, one case of a defect, and changes to it that lie on either side of the boundary.
BOUNDARIES = {
    "hard_swish": (
        {"alpha": 1 / 6, "beta": 0.5, "swapped": False, "reader": "", "before": "Conv", "after": "Conv"},
        [({"form": "float16"}, WRONG), ({"alpha": 0.1666667}, RIGHT), ({"reader": "Neg"}, RIGHT)],
    ),
    "scaled_softmax": (
        {"factor": -2.0, "given": "scalar", "op": "Mul", "swapped": True, "softmax": "Softmax", "axis": -1},
        [({"op": "Div"}, RIGHT), ({"form": "float16"}, RIGHT), ({"softmax": "LogSoftmax"}, RIGHT)],
    ),
    "redundant_clip": (
        {
            "form": "uint8",
            "before": "Gemm",
            "bounds": (None, 0.5),
            "given": "plain",
            "between": True,
            "change": "wider",
        },
        [
            ({"before": "Tanh"}, RIGHT),
            ({"before": "Tanh", "given": "quantised", "between": False}, WRONG),
            ({"bounds": (-0.5, 0.5)}, RIGHT),
            ({"bounds": (-0.5, 0.5), "form": "uint16"}, WRONG),
        ],
    ),
    "retiled_activation": (
        {"form": "uint16", "op": "silu", "before": "Conv", "step": "", "channels": 4, "height": 20, "width": 8},
        [
            ({"width": 9}, RIGHT),
            ({"width": 9, "height": 12}, WRONG),
            ({"before": "Add"}, RIGHT),
            ({"step": "residual"}, WRONG),
            ({"step": "residual", "width": 9}, RIGHT),
            ({"form": "uint8"}, RIGHT),
        ],
    ),
    "pruned_channel": (
        {"form": "uint16", "kind": "depthwise", "size": 1e-9, "bias": None, "rectified": True},
        [({"kind": "MatMul"}, WRONG), ({"size": 1e-3}, RIGHT), ({"size": 0.0}, RIGHT), ({"form": "uint8"}, RIGHT)],
    ),
    "float_operand": (
        {
            "form": "uint16",
            "kind": "ConvTranspose",
            "weight": "float32",
            "bias": None,
            "largest": 300.0,
            "offset": 0.25,
        },
        [({"largest": 1.0}, RIGHT), ({"kind": "MatMul"}, RIGHT), ({"weight": "per channel"}, RIGHT)],
    ),
    "wide_operand": (
        {"form": "uint16", "op": "MatMul", "side": 1, "reach": 64.0, "symmetric": True, "constant": False},
        [({"side": 0}, RIGHT), ({"constant": True}, RIGHT), ({"reach": 4.0}, RIGHT)],
    ),
    "large_bias": (
        {"form": "uint8", "kind": "Conv", "room": 214_000, "sign": -1, "mean": 60, "positive": False},
        [({"sign": 1}, RIGHT), ({"positive": True}, RIGHT), ({"form": "uint16"}, RIGHT)],
    ),
    "padded_window": (
        {"form": "uint8", "op": "Conv", "mode": "constant", "value": 0.0, "pads": (2, 0, 0, 1), "own": 0, "stride": 1},
        [({"pads": (1, 1, 1, 1)}, RIGHT)],
    ),
    "shared_weight": (
        {"first": "Gemm", "second": "transposed Gemm", "reshaped": False, "rank": 2, "per_channel": False},
        [({"form": "uint8"}, WRONG), ({"second": "Gemm"}, RIGHT), ({"second": "MatMul"}, RIGHT)],
    ),
}
CASES = [
    pytest.param(name, details | change, verdict, id=f"{name}{change or ''}")
    for name, (details, changes) in BOUNDARIES.items()
    for change, verdict in [({}, WRONG), *changes]
]


@pytest.fixture(scope="module")
def measurer():
    measurer = Measurer(60, None)
    yield measurer
    measurer.close()


@pytest.mark.parametrize(("name", "details", "verdict"), CASES)
def test_the_lint_and_the_simulator_agree_on_both_sides_of_a_boundary(measurer, name, details, verdict):
    assert judge(measurer, FAMILIES[name].case(**details))[0] == verdict


@pytest.mark.parametrize("name", ["pruned_channel", "redundant_clip"])
def test_a_fix_is_run_on_the_simulator(measurer, name):
    case = FAMILIES[name].case(**BOUNDARIES[name][0])
    assert judge(measurer, case, fix=True)[0] == "reported, fixed"


def test_answers_are_kept_between_runs(tmp_path, monkeypatch):
    case = FAMILIES["hard_swish"].case(**BOUNDARIES["hard_swish"][0])
    first = Measurer(60, tmp_path / "cache")
    error = first.error(case)
    first.close()
    monkeypatch.delattr(Measurer, "_measure")
    assert Measurer(60, tmp_path / "cache").error(case) == error > 0.5
