"""The `accuracy` object of a result: the outputs over all samples, and the layers behind their error."""

from typing import Literal

from typing_extensions import TypedDict

# The target against the CPU provider; the CPU provider against --reference; the target against --reference.
Against = Literal["backend", "quantisation", "total"]
ErrorSource = Literal["backend", "rounding", "clipping", "weights"]
SearchVerdict = Literal["named", "spread", "not-found"]


class AccuracyFigures(TypedDict):
    """A measure that does not suit the output is null, as the cosine of a scalar is."""

    cosine: float | None
    sqnr_db: float | None
    """Null when there is no error, too."""
    max_error: float | None
    agreement: float | None
    """The share of decisions that are the same: top-1 of scores, a probability's side of 0.5, or equal integers."""


class OutputAccuracy(TypedDict):
    """One output in one comparison."""

    name: str
    comparison: Against
    worst: AccuracyFigures
    """Each figure at its worst."""
    median: AccuracyFigures
    worst_sample: str
    fault: str
    """How the worst sample is off; empty when none is."""
    faulty_samples: int
    changed_samples: int | None
    """How many samples have a decision that differs."""


class LayerError(TypedDict):
    """What one layer does to the outputs. Errors are relative: a difference's length over that of the values."""

    node: str
    op_type: str
    nodes: list[str]
    """All that were measured as one: a fusion, or neighbours that are wrong only together."""
    tensor: str
    source: ErrorSource
    own_error: float | None
    """In `tensor`, when the layer's inputs are right."""
    output_error: float
    """In the outputs, when this is the only error."""
    share: float
    """Of the sum of all layers' squared output errors."""
    at_fault: bool
    """False where the backend only rounds."""


class LayerSearch(TypedDict):
    """The search for the layers behind one comparison's error."""

    comparison: Against
    verdict: SearchVerdict
    reason: str
    sample: str
    shares: dict[str, float]
    """Of the squared output error, by the layers' `source`."""
    seconds: float


class AccuracyReport(TypedDict):
    """How right the outputs are."""

    samples: int
    """How many ran within --sample-seconds."""
    samples_given: int
    state: dict[str, str]
    """The outputs that were fed back, each with its input."""
    outputs: list[OutputAccuracy]
    layers: list[LayerError]
    """The most harmful first. Empty unless an output is off."""
    searches: list[LayerSearch]
    notes: list[str]
