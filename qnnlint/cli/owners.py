"""`--owners`: from the files that changed to the models and bundles that they are part of."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from qnnlint.bundle.files import stage_paths
from qnnlint.engine.repository import BUNDLE_CONFIG, is_bundle_config, is_model_file
from qnnlint.errors import QnnlintError
from qnnlint.model.companions import names_file
from qnnlint.model.model_file import open_model
from qnnlint.model.suffixes import SEARCHED_SUFFIXES


def owners(paths: Sequence[str]) -> list[str]:
    """A file that is no model and that no model names is left out."""
    return list(dict.fromkeys(_bundle_of(model) or model for path in paths for model in _models_of(path)))


def _models_of(path: str) -> Iterator[str]:
    if path.lower().endswith(SEARCHED_SUFFIXES) or is_bundle_config(path) or not is_model_file(path):
        yield path
        return
    for model in sorted(Path(path).parent.glob("*.[oO][nN][nN][xX]")):
        with suppress(QnnlintError):  # it is reported when it changes itself
            if model.is_file() and names_file(model, open_model(model).proto, Path(path)):
                yield str(model)


def _bundle_of(model: str) -> str | None:
    configs = (folder / BUNDLE_CONFIG for folder in Path(model).parents)
    return next((str(config) for config in configs if Path(model) in stage_paths(config)), None)
