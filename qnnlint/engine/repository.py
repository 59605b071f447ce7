"""The repository around a model: its root, and paths relative to it."""

import os
from functools import lru_cache
from pathlib import Path


def _absolute(path: Path) -> Path:
    """With its folders resolved but not the file itself, which may be a link into a cache."""
    return Path(os.path.realpath(path.parent)) / path.name


@lru_cache(maxsize=1024)
def _checkout_above(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def repository_root(model: Path | None) -> Path:
    """The checkout that holds the model; failing that the working folder if it does, or else the model's own."""
    here = Path.cwd()
    folder = here if model is None else _absolute(model).parent
    return _checkout_above(folder) or (here if folder.is_relative_to(here) else folder)


def repository_path(model: Path) -> str:
    """The model's path from the root. A link to another file of the repository counts as that file."""
    root = repository_root(model)
    target = Path(os.path.realpath(model))
    # A cache names its files by their bytes, which a fingerprint must not depend on.
    is_twin = target.is_relative_to(root) and target.suffix.lower() == model.suffix.lower()
    return (target if is_twin and ".git" not in target.parts else _absolute(model)).relative_to(root).as_posix()
