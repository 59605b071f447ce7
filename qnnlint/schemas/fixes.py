"""The `fixes` object of a result: what `--fix` did."""

from typing import Literal

from typing_extensions import TypeAliasType, TypedDict

from qnnlint.schemas.accuracy import OutputAccuracy
from qnnlint.schemas.comparison import PlacementFigures

# It may be NaN or infinite, which JSON writes as null.
Measurement = TypeAliasType("Measurement", float)


class FixDifference(TypedDict):
    """How far the fixed model's results are from the original's: the worst of each figure over all outputs."""

    cosine: Measurement
    max_error: Measurement
    relative_error: Measurement
    mismatched: Measurement
    """The share of integers and booleans that differ."""


class FixEntry(TypedDict):
    """One kind of fix, with all the nodes that it replaces."""

    id: str
    rule: str
    safety: Literal["safe", "unsafe"]
    description: str
    nodes: list[str]


class AppliedFix(FixEntry):
    """A fix that was verified and kept."""

    error: FixDifference | None


class RolledBackFix(FixEntry):
    """A fix that was tried and taken back."""

    reason: str


class InterfaceChange(TypedDict):
    """An input or output whose type or shape a fix changed."""

    name: str
    before: str
    after: str


class FixCalibration(TypedDict):
    """The data from which new quantisation parameters were taken."""

    sets: int
    given: list[str]
    """The inputs whose values came from --inputs."""
    generated: list[str]


class TargetCheck(TypedDict):
    """A model that the fixes have quantised, on the device or the simulator."""

    device: str | None
    samples: int
    outputs: list[OutputAccuracy]
    """Against --reference, or else the original, on the CPU provider."""
    fault: str
    """How the target fails, or differs from the CPU provider on the fixed model; empty when it does not."""
    loss: str
    """How the fixed model falls short of --min-cosine even on the CPU provider; empty when it does not."""
    unchecked: str
    """Why it did not run there; empty when it did."""


class FixVerification(TypedDict):
    """The fixed model against the original."""

    engine: str
    """What ran the two."""
    error: FixDifference | None
    target_error: FixDifference | None
    """With --runtime-check, or with `target`: the fixed model on the target."""
    target: TargetCheck | None
    """Null unless the fixes have quantised or requantised something."""


class TensorOverride(TypedDict, total=False):
    """An entry of onnxruntime.quantization's `TensorQuantOverrides`."""

    quant_type: str
    """A member of `QuantType`, by name."""
    axis: int
    symmetric: bool
    rmin: float
    rmax: float


class RaisedPrecision(TypedDict):
    """What was done to bring a quantised model to --min-cosine. The cosines are the worst sample's, on the CPU."""

    min_cosine: float
    samples: int
    cosine_before: float | None
    cosine: float | None
    obstacle: str
    """Why --min-cosine was not reached; empty when it was."""
    layers: int
    layers_at_8_bits: int
    compute_at_8_bits: float
    """The share of the estimated compute in those layers."""
    overrides: dict[str, TensorOverride]
    """By the name of the reference's tensor."""
    float_nodes: list[str]
    """For the quantiser's `nodes_to_exclude`."""


class FixedPlacement(PlacementFigures):
    """The placement before or after the fixes."""

    qnn_nodes: int


class FixReport(TypedDict):
    """What was done to the model. The rest of the result is about the fixed model."""

    original: str
    output: str
    output_data: str | None
    """The fixed model's file of weights, if it has one."""
    applied: list[AppliedFix]
    rolled_back: list[RolledBackFix]
    withheld: list[FixEntry]
    """Fixes that need --unsafe-fixes."""
    interface: list[InterfaceChange]
    calibration: FixCalibration | None
    precision: RaisedPrecision | None
    """With --unsafe-fixes, --reference and --inputs, when a quantised model fell short of --min-cosine."""
    verified: FixVerification | None
    """Null when no fix was applied."""
    before: FixedPlacement | None
    after: FixedPlacement | None
