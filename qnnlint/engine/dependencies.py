"""Tells the guard of a run's files before any is read in earnest, since outputs are written as the run goes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from qnnlint.engine.repository import config_at, is_bundle_config, is_model_file
from qnnlint.errors import QnnlintError
from qnnlint.files.guard import protect
from qnnlint.model.model_file import open_model

_Path = str | os.PathLike[str]
_SAMPLE_SUFFIXES = (".npz", ".npy", ".pb")


def protect_dependencies(models: Iterable[_Path | None], inputs: Iterable[_Path]) -> None:
    """Protect the models with the files that they name, and the samples that `--inputs` gives."""
    for model in filter(None, models):
        config = config_at(model)
        if is_bundle_config(str(config)):
            from qnnlint.bundle.files import stage_paths

            protect_dependencies(
                (stage for stage in stage_paths(config) if not is_bundle_config(str(stage)) and stage.is_file()), ()
            )
        elif is_model_file(str(model)):  # a pipe can be read only once
            with suppress(QnnlintError):  # the lint will say why
                open_model(model)
        protect("/dev/stdin" if model == "-" else model, "a file to be linted")
    for given in map(str, inputs):
        for path in filter(None, (given, given.partition("=")[2])):  # NAME=FILE
            protect(path, "given to --inputs")
            for folder, _, names in os.walk(path):
                for name in names:
                    if name.lower().endswith(_SAMPLE_SUFFIXES):
                        protect(Path(folder, name), "given to --inputs")
