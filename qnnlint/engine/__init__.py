"""Strings the stages together: read, place, check on the runtime if asked, apply the rules."""

from qnnlint.engine.analysis import analyse
from qnnlint.engine.results import lint_model, lint_targets

__all__ = ["analyse", "lint_model", "lint_targets"]
