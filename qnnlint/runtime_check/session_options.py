"""The options that a target's session is really created with."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import NamedTuple

from qnnlint.target.chips import CHIPS
from qnnlint.target.options.attributes import ATTRIBUTES, C_API_KEYS, SAVE_TO, Value, session_attributes
from qnnlint.target.target import MEMHANDLE_OPTION, Target, leading_integer

CONTEXT_ENABLE, CONTEXT_PATH = "ep.context_enable", "ep.context_file_path"
SHARE_CONTEXTS = "ep.share_ep_contexts"
_PROVIDER_PREFIX = "ep.qnnexecutionprovider."
# Options that say where to write, and a place in the worker's own folder for each: a check leaves no file behind.
_WRITTEN = {
    "profiling_file_path": "profile.csv",
    "dump_qnn_ir_dlc_dir": ".",
    "json_qnn_graph_dir": ".",
    "dump_qnn_ep_input_graph_dir": ".",
    "framework_op_trace_dir": ".",
}
_WRITTEN_BY_SESSION = (
    "ep.context_model_external_initializers_file_name",
    "session.optimized_model_external_initializers_file_name",
    "session.collect_node_memory_stats_to_file",
)
# The check reads the log, keeps profiles in its own folder, and has no thread pool for sessions to share.
_NOT_PASSED_ON = ("log_severity_level", "log_verbosity_level", "profile_file_prefix", "use_per_session_threads")


class Options(NamedTuple):
    provider: dict[str, str]
    session: dict[str, str]
    attributes: Mapping[str, Value] = {}  # of `SessionOptions`

    def plus(self, other: Options) -> Options:
        return Options(
            self.provider | other.provider, self.session | other.session, {**self.attributes, **other.attributes}
        )


def options_for(target: Target, *, simulator: bool, compiled: bool) -> Options:
    """The user's options, completed for a device or the simulator. `compiled` is for an EPContext model."""
    session = {key: value for key, value in target.session_options.items() if not key.startswith(_PROVIDER_PREFIX)}
    prefixed = [key.removeprefix(_PROVIDER_PREFIX) for key in target.session_options if key not in session]
    provider = {key: target.option(key) or "" for key in (*prefixed, *target.ep_options)}
    session = {key: value for key, value in session.items() if key not in ATTRIBUTES and key not in C_API_KEYS}
    if not compiled and not target.session_flag(CONTEXT_ENABLE):
        session.pop(SHARE_CONTEXTS, None)  # it would keep the check's own contexts from being written
    if "backend_path" not in provider:
        provider.setdefault("backend_type", "gpu" if target.is_gpu else "htp")
    if simulator:
        _suit_simulator(Options(provider, session), target, compiled)

    provider.update({key: place for key, place in _WRITTEN.items() if provider.get(key)})
    session.update({key: "scratch.bin" for key in _WRITTEN_BY_SESSION if session.get(key)})
    if session.get(CONTEXT_ENABLE) == "1":
        session[CONTEXT_PATH] = "context.onnx"
    return Options(provider, session, _attributes(target))


def _attributes(target: Target) -> dict[str, Value]:
    given = session_attributes(target.session_options)
    attributes = {name: value for name, value in given.items() if name not in _NOT_PASSED_ON}
    if attributes.get(SAVE_TO):  # its extension chooses the format
        attributes[SAVE_TO] = f"optimised{PureWindowsPath(str(attributes[SAVE_TO])).suffix}"
    return attributes


def _suit_simulator(options: Options, target: Target, compiled: bool) -> None:
    # Without the chip's number the simulator computes in float32, and hides what fp16 does.
    # A list, or a number that names no chip, is left for the runtime to judge.
    given = options.provider.get("soc_model", "")
    number = max(leading_integer(given) or 0, 0)
    if "," not in given + options.provider.get("htp_arch", "") and (not number or number in CHIPS):
        options.provider["soc_model"] = str(target.soc)
    # The allocator needs the device's driver, and only a session that writes a context does without it.
    if options.provider.get(MEMHANDLE_OPTION) == "1":
        if compiled:
            del options.provider[MEMHANDLE_OPTION]
        else:
            options.session[CONTEXT_ENABLE] = "1"


def redirected(target: Target) -> list[str]:
    """The user's options whose files the check does not keep."""
    writes_context = [CONTEXT_ENABLE] if target.session_flag(CONTEXT_ENABLE) else []
    saves = [name for name in (SAVE_TO, "enable_profiling") if _attributes(target).get(name)]
    return [key for key in _WRITTEN if target.option(key)] + writes_context + saves


def compile_only_option(target: Target) -> str | None:
    """The option, if any, that makes a session which cannot run or returns no real results."""
    if target.option("backend_type") in ("ir", "saver"):
        return "backend_type"
    if any(name in (target.option("backend_path") or "").lower() for name in ("qnnir", "qnnsaver")):
        return "backend_path"
    switches = [key for key in ("dump_qnn_ir_dlc", "enable_htp_prepare_only") if target.flag(key)]
    lists = [key for key in ("soc_model", "htp_arch") if "," in (target.option(key) or "")]
    saver = ["qnn_saver_path"] if target.option("qnn_saver_path") else []
    return next(iter(switches + lists + saver), None)
