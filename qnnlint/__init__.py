"""Says what a Snapdragon will do with an ONNX model, why, and how to mend it.

Only the names exported here are public. They are imported on first use, so that `qnnlint --help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qnnlint.version import __version__

if TYPE_CHECKING:
    from qnnlint.analysis.memory import Memory
    from qnnlint.engine.api import lint, lint_bundle
    from qnnlint.errors import QnnlintError, UsageError
    from qnnlint.finding import (
        Cost,
        Example,
        Finding,
        Fix,
        NodeVerdict,
        PlacementSummary,
        Problem,
        Result,
        RuleInfo,
        Source,
        StaleEntry,
        TensorCrossing,
    )
    from qnnlint.fix_api import FixOptions, fix_model
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.ort.verdict import Failure, Refusal
    from qnnlint.placement.placement import Crossing, Placement
    from qnnlint.qnn.unit import Operand, Unit
    from qnnlint.rewrites.builder import Builder
    from qnnlint.rewrites.edit import InapplicableError
    from qnnlint.rewrites.rewrite import Rewrite, rewrite
    from qnnlint.rules.rule import CommonCause, Context, Diagnostic, Rule, Wording
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.schemas.accuracy import AccuracyFigures, AccuracyReport, LayerError, LayerSearch, OutputAccuracy
    from qnnlint.schemas.bundle import BundleReport, CacheFigures, ContextFigures, StageReport, TokenFigures
    from qnnlint.schemas.comparison import ChangedFinding, ComparisonReport, MovedNode, PlacementFigures
    from qnnlint.schemas.estimate import (
        CpuPart,
        EarlierEstimate,
        EstimateReport,
        LatencyFigures,
        ModuleShare,
        NodeShare,
        PartitionEstimate,
    )
    from qnnlint.schemas.fixes import (
        AppliedFix,
        FixCalibration,
        FixDifference,
        FixedPlacement,
        FixEntry,
        FixReport,
        FixVerification,
        InterfaceChange,
        RaisedPrecision,
        RolledBackFix,
        TargetCheck,
        TensorOverride,
    )
    from qnnlint.schemas.runtime import (
        CheckedOutput,
        CulpritNodes,
        FirstWrongNode,
        MemhandleRuns,
        Misprediction,
        ObservedCpuNode,
        ObservedPlacement,
        OutputDifference,
        ProfiledOp,
        RunProfile,
        RuntimeReport,
        RunTimings,
        SavedFile,
    )
    from qnnlint.target import Target
    from qnnlint.target.chips import Chip

__all__ = [
    "AccuracyFigures",
    "AccuracyReport",
    "AppliedFix",
    "Builder",
    "BundleReport",
    "CacheFigures",
    "ChangedFinding",
    "CheckedOutput",
    "Chip",
    "CommonCause",
    "ComparisonReport",
    "Context",
    "ContextFigures",
    "Cost",
    "CpuPart",
    "Crossing",
    "CulpritNodes",
    "Diagnostic",
    "EarlierEstimate",
    "EstimateReport",
    "Example",
    "Failure",
    "Finding",
    "FirstWrongNode",
    "Fix",
    "FixCalibration",
    "FixDifference",
    "FixEntry",
    "FixOptions",
    "FixReport",
    "FixVerification",
    "FixedPlacement",
    "Graph",
    "InapplicableError",
    "InterfaceChange",
    "LatencyFigures",
    "LayerError",
    "LayerSearch",
    "MemhandleRuns",
    "Memory",
    "Misprediction",
    "ModuleShare",
    "MovedNode",
    "Node",
    "NodeShare",
    "NodeVerdict",
    "ObservedCpuNode",
    "ObservedPlacement",
    "Operand",
    "OutputAccuracy",
    "OutputDifference",
    "PartitionEstimate",
    "Placement",
    "PlacementFigures",
    "PlacementSummary",
    "Problem",
    "ProfiledOp",
    "QnnlintError",
    "RaisedPrecision",
    "Refusal",
    "Result",
    "Rewrite",
    "RolledBackFix",
    "Rule",
    "RuleInfo",
    "RunProfile",
    "RunTimings",
    "RuntimeReport",
    "RuntimeSettings",
    "SavedFile",
    "Source",
    "StageReport",
    "StaleEntry",
    "Target",
    "TargetCheck",
    "Tensor",
    "TensorCrossing",
    "TensorOverride",
    "TokenFigures",
    "Unit",
    "UsageError",
    "Wording",
    "__version__",
    "fix_model",
    "lint",
    "lint_bundle",
    "rewrite",
]

# Searched in turn for an exported name, the most used first.
_HOMES = (
    "errors",
    "finding",
    "model.graph",
    "rules.rule",
    "runtime_check.settings",
    "engine.api",
    "fix_api",
    "target.chips",
    "placement.placement",
    "analysis.memory",
    "ort.verdict",
    "qnn.unit",
    "schemas.runtime",
    "schemas.accuracy",
    "schemas.fixes",
    "schemas.comparison",
    "schemas.bundle",
    "schemas.estimate",
    "rewrites.edit",
    "rewrites.rewrite",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        module = import_module(f"qnnlint.{home}")
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'qnnlint' has no attribute '{name}'")


def __dir__() -> list[str]:
    return list(__all__)
