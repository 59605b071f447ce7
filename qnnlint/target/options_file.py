"""Options as applications keep them: a `genai_config.json`, or a plain JSON object."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from qnnlint.errors import UsageError
from qnnlint.target.options.attributes import ATTRIBUTES, LEVEL
from qnnlint.text_file import read_text

_QNN_NAMES = ("qnn", "qnnexecutionprovider")
_SESSION_PREFIXES = ("session.", "ep.", "optimization.", "mlas.")
_RUN_PREFIXES = ("qnn.", "memory.")
_SECTIONS = ("ep_options", "provider_options", "session_options", "run_options")


class FileOptions(NamedTuple):
    ep_options: dict[str, str]
    session_options: dict[str, str]
    run_options: dict[str, str]


class _Stage(NamedTuple):
    """One session of a GenAI model that uses the QNN provider."""

    filename: str
    options: FileOptions


def read_options(path: Path, model: Path | None = None) -> FileOptions:
    """Read the QNN options in a file.

    A GenAI pipeline has options for each stage. `model` picks the stage of that file name; without it, or when no
    stage has that name, the stages' options are merged, leaving out any key on which they disagree.
    """
    document = _parse(path)
    try:
        if not isinstance(document, dict):
            raise UsageError("the file must hold a JSON object of options")
        if not isinstance(document.get("model"), dict):
            return _section_options(document) if document.keys() & _SECTIONS else _flat_options(document)
        stages = list(_stages(document["model"], "model", None))
        if not stages:
            raise UsageError("no `provider_options` list in it names the QNN provider")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    named = [stage for stage in stages if model is not None and Path(stage.filename).name == model.name]
    return FileOptions(*map(_undisputed, zip(*(stage.options for stage in named or stages), strict=True)))


def _undisputed(sections: Iterable[dict[str, str]]) -> dict[str, str]:
    values: dict[str, set[str]] = {}
    for section in sections:
        for key, value in section.items():
            values.setdefault(key, set()).add(value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


def _parse(path: Path) -> Any:
    text = read_text(path)
    if not text.strip():
        raise UsageError(f"{path}: the file is empty")
    try:
        return json.loads(text, parse_float=_whole_number)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {_cause(error)}") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path}: not valid JSON: {error}") from None


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "comments are not allowed"
    if rest.startswith("```"):
        return "remove the Markdown fence"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "remove the comma before this bracket"
    return error.msg.lower()


def _whole_number(text: str) -> str:
    """`60.0`, as some tools write 60."""
    whole, _, fraction = text.partition(".")
    return whole if fraction and not fraction.strip("0") else text


def _strings(section: Any, where: str) -> dict[str, str]:
    """Options are strings to the runtime. `true` stays `true`, which it ignores, so that the lint can say so."""
    if section is None:
        return {}
    if not isinstance(section, dict):
        raise UsageError(f"`{where}` must be an object of options")
    options = {}
    for key, value in section.items():
        if isinstance(value, dict | list):
            raise UsageError(f"option `{key}` in `{where}` must be a string or a number")
        if value is not None:
            options[key] = value if isinstance(value, str) else json.dumps(value)
    return options


def _flat_options(document: dict[str, Any]) -> FileOptions:
    """One object for all three kinds, told apart by their prefixes."""
    found = FileOptions({}, {}, {})
    for key, value in _strings(document, "the top level").items():
        if key.startswith(_SESSION_PREFIXES) or key in ATTRIBUTES:
            found.session_options[key] = value
        else:
            (found.run_options if key.startswith(_RUN_PREFIXES) else found.ep_options)[key] = value
    return found


def _section_options(document: dict[str, Any]) -> FileOptions:
    for key in document:
        if key not in _SECTIONS:
            raise UsageError(f"`{key}` must go inside `ep_options`, `session_options` or `run_options`")
    provider, alias, session, run = (_strings(document.get(name), name) for name in _SECTIONS)
    return FileOptions(provider | alias, session, run)


def _stages(section: Any, where: str, inherited: FileOptions | None) -> Iterator[_Stage]:
    """Every model at or under `section` that runs on QNN. One with no session options takes its parent's."""
    if isinstance(section, list):
        for index, item in enumerate(section):
            yield from _stages(item, f"{where}[{index}]", inherited)
    if not isinstance(section, dict):
        return
    session = section.get("session_options")
    if isinstance(session, dict):
        provider = _qnn_options(session.get("provider_options"), f"{where}.session_options.provider_options")
        entries = _config_entries(session, f"{where}.session_options")
        inherited = None if provider is None else FileOptions(provider, entries, {})
    if inherited is not None and (isinstance(session, dict) or "filename" in section):
        run = _config_entries(section.get("run_options") or {}, f"{where}.run_options")
        yield _Stage(str(section.get("filename", "")).replace("\\", "/"), inherited._replace(run_options=run))
    for key, child in section.items():
        if key not in ("session_options", "run_options"):
            yield from _stages(child, f"{where}.{key}", inherited)


def _qnn_options(providers: Any, where: str) -> dict[str, str] | None:
    for entry in providers if isinstance(providers, list) else [providers]:
        for name, options in entry.items() if isinstance(entry, dict) else ():
            if name.lower() in _QNN_NAMES:
                if isinstance(options, dict):  # GenAI keeps the device filter for itself
                    options = {key: value for key, value in options.items() if key != "device_filtering_options"}
                return _strings(options, f"{where}.{name}")
    return None


def _config_entries(section: Any, where: str) -> dict[str, str]:
    """GenAI passes dotted keys, `config_entries` and the optimisation level on. No other key changes placement."""
    if not isinstance(section, dict):
        raise UsageError(f"`{where}` must be an object of options")
    dotted = {key: value for key, value in section.items() if "." in key or key == LEVEL}
    return _strings(dotted, where) | _strings(section.get("config_entries"), f"{where}.config_entries")
