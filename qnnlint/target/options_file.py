"""Options as applications keep them: a `genai_config.json`, or a plain JSON object."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from qnnlint.errors import UsageError
from qnnlint.target.options.attributes import ATTRIBUTES, LEVEL
from qnnlint.text_file import read_text

Place = tuple[str | int, ...]  # the keys and indices that lead to a value in a JSON document

# GenAI acts on these session options itself, and passes any other on to the runtime.
GENAI_SESSION_KEYS: dict[str, type] = {
    **dict.fromkeys(("log_id", "enable_profiling", "graph_optimization_level", "custom_ops_library"), str),
    **dict.fromkeys(("intra_op_num_threads", "inter_op_num_threads", "log_severity_level", "log_verbosity_level"), int),
    **dict.fromkeys(("enable_cpu_mem_arena", "enable_mem_pattern"), bool),
}
_SESSION_PREFIXES = ("session.", "ep.", "optimization.", "mlas.")
_RUN_PREFIXES = ("qnn.", "memory.")
_SECTIONS = ("ep_options", "provider_options", "session_options", "run_options")


class FileOptions(NamedTuple):
    ep_options: dict[str, str]
    session_options: dict[str, str]
    run_options: dict[str, str]


class GenaiSession(NamedTuple):
    """One session of an onnxruntime-genai model, with the session options that it ends up with."""

    place: Place
    section: dict[str, Any]
    settings: dict[str, Any]

    @property
    def filename(self) -> str:
        name = self.section.get("filename")
        return name.replace("\\", "/") if isinstance(name, str) else ""

    @property
    def provider(self) -> str:
        """`qnn` if it is among the providers, and otherwise the first of them or `cpu`."""
        providers = self.settings.get("provider_options", {})
        return "qnn" if "qnn" in providers else next(iter(providers), "cpu")

    @property
    def is_genie(self) -> bool:
        """Whether the model keeps its own cache."""
        return str(self._qnn.get("genie_model")).lower() == "true"

    @property
    def _qnn(self) -> dict[str, Any]:
        return dict(self.settings.get("provider_options", {}).get("qnn", {}))

    @property
    def options(self) -> FileOptions:
        """What reaches the runtime and the QNN provider."""
        if self.provider != "qnn":
            return FileOptions({}, {}, {})
        provider = _scalars(self._qnn)
        provider.pop("genie_model", None)
        device = _scalars(self._qnn.get("device_filtering_options")).get("hardware_device_type", "")
        if device.lower() == "gpu" and not provider.keys() & {"backend_type", "backend_path"}:
            provider["backend_type"] = "gpu"
        kept_back = {*GENAI_SESSION_KEYS, *ATTRIBUTES} - {LEVEL}  # none of these changes placement
        session = {key: value for key, value in _entries(self.settings).items() if key not in kept_back}
        return FileOptions(provider, session | {"ep.share_ep_contexts": "1"}, _entries(self.section.get("run_options")))


def read_options(path: Path, model: Path | None = None) -> FileOptions:
    """Read the QNN options in a file.

    A GenAI pipeline has options for each stage. `model` picks the stage of that file name; without it, or when no
    stage has that name, the stages' options are merged, leaving out any key on which they disagree.
    """
    document = parse_json(read_text(path), path, _whole_number)
    try:
        if not isinstance(document, dict):
            raise UsageError("the file must hold a JSON object of options")
        if not isinstance(document.get("model"), dict):
            return _section_options(document) if document.keys() & _SECTIONS else _flat_options(document)
        stages = [session for session in genai_sessions(document["model"]) if session.provider == "qnn"]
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


def parse_json(text: str, path: Path, parse_float: Callable[[str], object] = float) -> Any:
    """The document in a file's text. A `UsageError` gives the line and the cause of a mistake."""
    if not text.strip():
        raise UsageError(f"{path}: the file is empty")
    try:
        return json.loads(text, parse_float=parse_float)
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


def genai_sessions(model: dict[str, Any]) -> Iterator[GenaiSession]:
    """The sessions that the `model` section of a `genai_config.json` describes, in its order."""
    return _sessions(model, ("model",), {})


def _sessions(section: Any, place: Place, parent: dict[str, Any]) -> Iterator[GenaiSession]:
    """A section with no session options takes its parent's. One with its own adds them only if it inherits."""
    if isinstance(section, list):
        for index, item in enumerate(section):
            yield from _sessions(item, (*place, index), parent)
    if not isinstance(section, dict):
        return
    own = section.get("session_options")
    session = parent
    if isinstance(own, dict):
        session = _merged(parent if section.get("inherit_session_options") is True else {}, own)
    if isinstance(own, dict) or "filename" in section:
        yield GenaiSession(place, section, session)
    for key, child in section.items():
        if key not in ("session_options", "run_options"):
            yield from _sessions(child, (*place, key), session)


def _merged(parent: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Session options in which `provider_options` is an object, by the provider's short name in lower case."""
    providers = {name: dict(options) for name, options in parent.get("provider_options", {}).items()}
    listed = own.get("provider_options")
    for entry in listed if isinstance(listed, list) else [listed]:
        for name, options in entry.items() if isinstance(entry, dict) else ():
            given = options if isinstance(options, dict) else {}
            providers.setdefault(name.lower().removesuffix("executionprovider"), {}).update(given)
    return {**parent, **own, "provider_options": providers}


def _scalars(section: Any) -> dict[str, str]:
    """The options of a section as strings. A value of any other shape is for the check of the config to report."""
    items = section.items() if isinstance(section, dict) else ()
    return _strings({key: value for key, value in items if not isinstance(value, dict | list)}, "")


def _entries(section: Any) -> dict[str, str]:
    """Older releases of GenAI took further options in an object called `config_entries`."""
    return _scalars(section) | _scalars(section.get("config_entries")) if isinstance(section, dict) else {}
