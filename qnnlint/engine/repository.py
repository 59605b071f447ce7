"""The project around a run's models: its root, and paths relative to it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

BUNDLE_CONFIG = "genai_config.json"


def is_piped(path: str) -> bool:
    """Whether the path stands for standard input or another open descriptor, which lies in no project."""
    return path == "-" or path.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/"))


def is_model_file(path: str) -> bool:
    return not is_piped(path) and os.path.isfile(path)  # noqa: PTH113 - never raises


def is_bundle_config(path: str) -> bool:
    return Path(path).name.lower() == BUNDLE_CONFIG


def config_at(path: str | os.PathLike[str]) -> Path:
    """The config of a bundle's folder. Any other path stands for itself."""
    return Path(path, BUNDLE_CONFIG) if os.path.isdir(path) else Path(path)  # noqa: PTH112 - never raises


def _absolute(path: Path) -> Path:
    """With its folders resolved but not the file itself, which may be a link into a cache."""
    return Path(os.path.realpath(path.parent)) / path.name


def checkouts_above(folder: Path) -> Iterator[Path]:
    """The git checkouts that hold a folder, the nearest first."""
    return (parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git"))


def common_folder(folders: Sequence[Path]) -> Path:
    """The deepest folder that holds these, or those of them that are on the first one's drive."""
    return Path(os.path.commonpath([folder for folder in folders if folder.anchor == folders[0].anchor]))


def _within(root: Path, model: Path) -> Path | None:
    """The model's path from the root, which may lead through a link to a folder elsewhere."""
    spellings = (_absolute(model), Path(os.path.normpath(model.absolute())))
    return next((path.relative_to(root) for path in spellings if path.is_relative_to(root)), None)


def first_holding(roots: Iterable[Path], models: Sequence[Path]) -> Path | None:
    """The first of the folders that holds any of the models."""
    return next((root for root in roots if any(_within(root, model) for model in models)), None)


def project_root(models: Sequence[Path], config_folders: Iterable[Path] = ()) -> Path:
    """The one root of a run. It starts from the working folder, so a clone within the project is part of it."""
    here = Path.cwd()
    checkouts = list(checkouts_above(here))
    for checkout in checkouts:
        if all(_within(checkout, model) for model in models):
            return checkout
    if not models:
        return here
    configured = sorted(folder for folder in map(Path.resolve, config_folders) if here.is_relative_to(folder))
    common = common_folder([_absolute(model).parent for model in models])
    return first_holding([*checkouts, *configured, *checkouts_above(common), here], models) or common


def nearest_root(model: Path) -> Path:
    """The model's own checkout, or else the working folder or its own: its root in a baseline of qnnlint 0.1.0."""
    here, folder = Path.cwd(), _absolute(model).parent
    return next(checkouts_above(folder), here if folder.is_relative_to(here) else folder)


def repository_path(model: Path, root: Path | None = None) -> str:
    """The model's path from the root. A link to another file of the repository counts as that file."""
    if is_piped(model.as_posix()):
        return model.name
    root = root or project_root([model])
    target = Path(os.path.realpath(model))
    # A cache names its files by their bytes, which a fingerprint must not depend on.
    if target.is_relative_to(root) and target.suffix.lower() == model.suffix.lower() and ".git" not in target.parts:
        return target.relative_to(root).as_posix()
    try:
        return (_within(root, model) or Path(os.path.relpath(_absolute(model), root))).as_posix()
    except ValueError:  # another drive
        return _absolute(model).as_posix()
