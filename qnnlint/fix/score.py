"""How well a model does, as far as the linter can tell, and whether another does better or worse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import onnx

from qnnlint.config.settings import Settings
from qnnlint.engine import analyse
from qnnlint.ort.verdict import IO_OFFLOAD
from qnnlint.rewrites.fault import Fault
from qnnlint.rules.registry import registry
from qnnlint.rules.shared.defects import miscomputations
from qnnlint.target import Target
from qnnlint.wording import count


class Score:
    def __init__(self, path: Path, target: Target, settings: Settings) -> None:
        self.path = path
        self.context, self.diagnostics = analyse(path, target, settings)
        placement = self.context.placement
        self.failures = sum(len(failure.nodes) or 1 for failure in placement.failures)
        self.cpu_nodes = sum(refusal.cause != IO_OFFLOAD for refusal in placement.cpu_nodes.values())
        self.partitions = max(len(placement.partitions), 1)
        self.causes: Counter[str] = Counter()
        self.serious: Counter[tuple[str, str]] = Counter()
        self.unfixable: Counter[tuple[str, str]] = Counter()
        self.wrong: Counter[str] = Counter()  # by defect, whether or not the user ignores it
        self.incurably_wrong: Counter[str] = Counter()
        for found in self.context.shared(miscomputations):
            self.wrong[found.defect.id] += found.severity != "note"
            self.incurably_wrong[found.defect.id] += found.severity != "note" and not found.defect.rewrites
        for rule, diagnostic in self.diagnostics:
            self.causes[rule] += len(diagnostic.nodes) or 1
            severity = diagnostic.severity or registry().rules[rule].info.severity
            # Refusals and fallbacks follow from the placement, which is compared directly.
            if severity != "note" and not (diagnostic.refused or diagnostic.is_fallback or diagnostic.only_speed):
                self.serious[severity, rule] += 1
                self.unfixable[severity, rule] += not diagnostic.is_fixable

    def worse_than(self, old: Score, *, strictly: bool = True) -> str:
        """How, in words; empty when it is not. A session that now starts outweighs a fallback or a warning,
        but never wrong numbers.

        Unless `strictly`, what a later round may put right is let pass: partitions, and findings that have a fix.
        """
        if self.failures > old.failures and (strictly or not self._failures_have_fixes()):
            known = {failure.refusal for failure in old.context.placement.failures}
            refusals = [failure.refusal for failure in self.context.placement.failures]
            return f"the session would fail: {min(refusals, key=known.__contains__).reason}"
        if brought := (self.wrong - old.wrong if strictly else self.incurably_wrong - old.incurably_wrong):
            return f"it brings a form that HTP computes wrongly ({min(brought)})"
        mended = self.failures < old.failures
        for severity, rule in (self.serious if strictly else self.unfixable) - old.serious:
            if severity == "error" or not mended:
                return f"it brings a new {rule} {severity}"
        if self.cpu_nodes > old.cpu_nodes and not mended:
            return f"it leaves {count(self.cpu_nodes, 'node')} on the CPU instead of {old.cpu_nodes:,}"
        if strictly and self.partitions > old.partitions and not mended:
            return f"it makes {self.partitions:,} partitions instead of {old.partitions:,}"
        return ""

    def _failures_have_fixes(self) -> bool:
        fixes = [said.is_fixable for _, said in self.diagnostics if said.fails]
        return bool(fixes) and all(fixes)

    def better_than(self, old: Score, faults: Iterable[Fault]) -> bool:
        if self.failures < old.failures or (self.cpu_nodes, self.partitions) < (old.cpu_nodes, old.partitions):
            return True
        return any(self.causes[each.reporter] < old.causes[each.reporter] for each in faults if not each.refused)


def checker_complaints(path: Path) -> list[str]:
    """What ONNX's checker says, first of the structure and then with shape inference; empty where it passes."""
    complaints = []
    for full_check in (False, True):
        try:
            onnx.checker.check_model(path, full_check=full_check)
            complaints.append("")
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            complaints.append(" ".join(str(error).split())[:200])
    return complaints
