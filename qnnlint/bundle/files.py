"""Which files belong to a bundle."""

import os
from pathlib import Path

from qnnlint.bundle.config import GenaiConfig
from qnnlint.errors import QnnlintError


def stage_paths(config: Path) -> list[Path]:
    """The models that a config names; none if it cannot be read, which its lint reports."""
    try:
        names = [session.filename for session in GenaiConfig(config).sessions] if config.is_file() else []
    except (QnnlintError, OSError):
        return []
    return [Path(os.path.normpath(config.parent / name)) for name in names]
