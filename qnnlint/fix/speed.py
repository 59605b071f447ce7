"""With `--estimate`, asks the compiler whether a change that is only meant to be quicker is so."""

from collections.abc import Callable
from pathlib import Path

from qnnlint.config.settings import Settings
from qnnlint.errors import QnnlintError
from qnnlint.target import Target

_LEAST_GAIN = 0.02  # a rewrite that gains less is not worth a changed model


class SpeedJudge:
    """Compiles each draft once."""

    def __init__(self, target: Target, settings: Settings, progress: Callable[[str], None]) -> None:
        self._target, self._settings, self._progress = target, settings.data, progress
        self._cycles: dict[Path, int | str] = {}  # or why there are none

    def objection(self, before: Path, after: Path) -> str:
        """Why the new draft should not be kept, in words. It is empty if the draft is quicker."""
        old, new = self._estimate(before), self._estimate(after)
        if isinstance(old, str) or isinstance(new, str):
            return f"there is no estimate to compare: {old if isinstance(old, str) else new}"
        if new > (1 - _LEAST_GAIN) * old:
            return f"the compiler estimates {new:,} cycles with it, and {old:,} without"
        return ""

    def _estimate(self, draft: Path) -> int | str:
        from qnnlint.runtime_check.estimate.compilation import compile_model

        if draft not in self._cycles:
            self._progress("estimating whether a fix is quicker")
            try:
                self._cycles[draft] = compile_model(draft, self._target, self._settings).cycles
            except QnnlintError as error:
                self._cycles[draft] = str(error)
        return self._cycles[draft]
