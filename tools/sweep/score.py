"""Sets what qnnlint says of each model beside what the simulator did."""

from collections import Counter

import onnx

import qnnlint
from tools.differential.runner import signature
from tools.sweep.comparison import input_sets
from tools.sweep.trial import Trial

MOST_PER_CAUSE = 8  # so that a few common defects cannot carry the score
_PLACEMENT_RULES = ("unsupported-op", "session-failure")  # tools.differential measures those
_MOST_LINES = 13


class Score:
    def __init__(self, soc: int) -> None:
        self._soc = soc
        self._models: Counter[str] = Counter()  # by outcome
        self._flagged: Counter[str] = Counter()
        self._causes: dict[str, list[bool]] = {}  # whether each wrong model was flagged, in the order drawn

    def add(self, trial: Trial) -> str:
        """Count a trial. Returns a description of it if the lint disagrees with it."""
        self._models[trial.outcome] += 1
        if trial.outcome not in ("right", "wrong", "run fails"):
            return ""
        findings = qnnlint.lint(trial.model, soc=self._soc, input_ranges=_index_ranges(trial.model)).findings
        loud = [each for each in findings if each.severity != "note" and each.rule not in _PLACEMENT_RULES]
        self._flagged[trial.outcome] += bool(loud)
        if trial.outcome == "wrong":
            self._causes.setdefault(trial.cause, []).append(bool(loud))
        if bool(loud) != (trial.outcome == "right"):
            return ""
        verdict = f"FALSE ALARM: {loud[0].rule}: {loud[0].message}" if loud else f"MISSED: {trial.remark}"
        lines = signature(trial.core or trial.model).splitlines()[-_MOST_LINES:]
        return "\n      ".join([f"{trial.name}: {trial.outcome}, {verdict}", *lines])

    def summary(self) -> str:
        counted = [flagged for models in self._causes.values() for flagged in models[:MOST_PER_CAUSE]]
        lines = ["; ".join(f"{number:,} {outcome}" for outcome, number in self._models.most_common())]
        for outcome in ("right", "wrong", "run fails"):
            lines.append(f"{outcome}: {_share(self._flagged[outcome], self._models[outcome])}")
        label = f"wrong, at most {MOST_PER_CAUSE} of each of {len(self._causes)} causes"
        lines.append(f"{label}: {_share(sum(counted), len(counted))}")
        lines += [
            f"  {cause}: {_share(sum(models), len(models))}"
            for cause, models in sorted(self._causes.items())
            if not all(models)
        ]
        return "\n".join(lines)


def _index_ranges(model: onnx.ModelProto) -> dict[str, tuple[float, float]]:
    """A user who feeds negative indices has to say so: no model shows it."""
    names = [value.name for value in model.graph.input if value.name.startswith("index")]
    sets = input_sets(model) if names else []
    return {name: (min(int(x[name].min()) for x in sets), max(int(x[name].max()) for x in sets)) for name in names}


def _share(flagged: int, models: int) -> str:
    return f"{flagged:,} of {models:,} flagged ({flagged / max(models, 1):.2%})"
