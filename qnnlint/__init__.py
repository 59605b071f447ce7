"""Says what a Snapdragon will do with an ONNX model, why, and how to mend it.

Only the names exported here are public. They are imported on first use, so that `qnnlint --help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qnnlint.version import __version__

if TYPE_CHECKING:
    from qnnlint.engine.api import lint
    from qnnlint.errors import QnnlintError, UsageError
    from qnnlint.finding import Example, Finding, Fix, PlacementSummary, Result, RuleInfo, Source
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.rules.rule import Context, Diagnostic, Rule
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.target import Target

__all__ = [
    "Context",
    "Diagnostic",
    "Example",
    "Finding",
    "Fix",
    "Graph",
    "Node",
    "PlacementSummary",
    "QnnlintError",
    "Result",
    "Rule",
    "RuleInfo",
    "RuntimeSettings",
    "Source",
    "Target",
    "Tensor",
    "UsageError",
    "__version__",
    "lint",
]

_HOMES = ("errors", "finding", "model.graph", "rules.rule", "runtime_check.settings", "engine.api")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        module = import_module(f"qnnlint.{home}")
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'qnnlint' has no attribute '{name}'")


def __dir__() -> list[str]:
    return list(__all__)
