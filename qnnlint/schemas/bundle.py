"""The `bundle` and `stage` objects of a result, for a `genai_config.json` and for each model that it names."""

from typing_extensions import TypedDict


class StageReport(TypedDict):
    """A model's place in its bundle."""

    name: str
    config: str
    provider: str
    """`qnn`, `cpu`, or another provider's name. Only a stage on `qnn` is linted for the target."""
    phases: list[str]
    """`prefill`, `decode` or both."""


class ContextFigures(TypedDict):
    """One context binary."""

    file: str
    stages: list[str]
    graphs: int
    weight_bytes: int | None
    """As the compiler laid them out. Null if the binary cannot be read."""


class CacheFigures(TypedDict):
    """The key-value cache when it is full."""

    tokens: int
    bytes: int
    on_target: bool
    """Whether a partition reads it, rather than the CPU alone."""
    zero_copy: bool | None
    """Null unless shared memory is asked for."""


class TokenFigures(TypedDict):
    """What generating one token takes."""

    partitions: int
    read_bytes: int
    """The weights, and the cache when it is full."""
    copied_bytes: int
    """Into and out of the partitions."""


class BundleReport(TypedDict):
    """Whether a bundle will fit. A figure is null if a file that it depends on cannot be read."""

    stages: list[str]
    contexts: list[ContextFigures]
    weight_bytes: int | None
    duplicate_weight_bytes: int | None
    """Those that the stages for prefill and for decode each hold a copy of."""
    cache: CacheFigures | None
    per_token: TokenFigures | None
