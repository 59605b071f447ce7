"""Options that are valid alone and not together."""

import re
from collections.abc import Iterator

from qnnlint.target.options.flaw import Flaw
from qnnlint.target.options.table import is_on, read
from qnnlint.target.options.values import compiles_for_several_chips
from qnnlint.target.target import MEMHANDLE_OPTION, Target

_OFFLINE_MEMHANDLE_SINCE = (2, 4)
_SEVERAL_CHIPS_SINCE = (2, 5)


def review(target: Target) -> Iterator[Flaw]:
    yield from _preparation(target)
    yield from _sharing(target)
    yield from _overruled(target)
    if compiles_for_several_chips(target):
        yield from _chip_lists(target)


def _fatal(key: str, fault: str, remedy: str, cause: str = "conflicting-options") -> Flaw:
    return Flaw("fatal-option", "fails", key, f"{fault}, so session creation fails", remedy, cause=cause)


def _preparation(target: Target) -> Iterator[Flaw]:
    compiles = is_on(target, "ep.context_enable")
    path = target.session_options.get("ep.context_file_path", "")
    if read(target, "backend_type") and read(target, "backend_path"):
        yield _fatal("backend_path", "backend_type and backend_path are both set", "keep only one of them")
    if is_on(target, "enable_htp_prepare_only") and not compiles:
        fault = "enable_htp_prepare_only=1 is set without ep.context_enable=1"
        yield _fatal(
            "enable_htp_prepare_only",
            fault,
            "add the session option ep.context_enable=1, or remove it",
            cause="incomplete-options",
        )
    if is_on(target, key := "enable_htp_prepare_and_load"):
        if is_on(target, "enable_htp_prepare_only"):
            yield _fatal(key, f"{key} and enable_htp_prepare_only are both on", "keep only one of them")
        elif path and not compiles:
            fault = f"{key}=1 is given ep.context_file_path without ep.context_enable=1"
            yield _fatal(
                key,
                fault,
                "set ep.context_enable=1 to keep the context, or remove the path",
                cause="incomplete-options",
            )
    if compiles and path and "." not in re.split(r"[\\/]", path)[-1][1:]:  # the runtime goes by the extension
        yield _fatal(
            "ep.context_file_path",
            "ep.context_file_path names a folder or has no extension",
            "name the .onnx file to write",
            cause="invalid-value",
        )
    if compiles and is_on(target, MEMHANDLE_OPTION) and target.runtime_release < _OFFLINE_MEMHANDLE_SINCE:
        message = f"onnxruntime-qnn {target.runtime} crashes when it compiles offline with {MEMHANDLE_OPTION}=1"
        remedy = "compile with onnxruntime-qnn 2.4.0 or later, or compile on the device"
        yield Flaw("fatal-option", "crashes", MEMHANDLE_OPTION, message, remedy, cause="conflicting-options")


def _sharing(target: Target) -> Iterator[Flaw]:
    resources = [
        key for key in ("htp_share_resource_optimization", "enable_vtcm_backup_buffer_sharing") if is_on(target, key)
    ]
    if is_on(target, "ep.context_enable") and is_on(target, "ep.context_embed_mode"):
        remedy = "set ep.context_embed_mode=0, so that the models can refer to one binary"
        if is_on(target, key := "ep.share_ep_contexts"):
            message = f"{key}=1 cannot work with ep.context_embed_mode=1: the provider logs an error and shares nothing"
            if is_on(target, "ep.stop_share_ep_contexts"):
                yield Flaw("ignored-option", "defeated", key, message, remedy, cause="conflicting-options")
            else:
                remedy += "\nset ep.stop_share_ep_contexts=1 on the last session, or the process aborts as it exits"
                yield Flaw("fatal-option", "harmful", key, message, remedy, cause="conflicting-options")
        for key in resources[:1]:
            message = f"{key}=1 cannot work with ep.context_embed_mode=1: the provider logs an error"
            yield Flaw("ignored-option", "defeated", key, message, remedy, cause="conflicting-options")
    if resources and is_on(target, key := "enable_htp_graph_splitting"):
        message = f"{key}=1 is ignored beside {resources[0]}=1"
        yield Flaw(
            "ignored-option", "defeated", key, message, "keep only one of them", "source", cause="conflicting-options"
        )


def _overruled(target: Target) -> Iterator[Flaw]:
    if read(target, key := "offload_graph_io_quantization") == "1" and not target.cpu_fallback:
        message = f"{key}=1 is overruled by session.disable_cpu_ep_fallback=1"
        yield Flaw("ignored-option", "defeated", key, message, "remove one of them", cause="conflicting-options")
    if is_on(target, key := "enable_dx12_shared_memory_allocator") and is_on(target, MEMHANDLE_OPTION):
        message = f"{key}=1 is overruled by {MEMHANDLE_OPTION}=1"
        yield Flaw(
            "ignored-option",
            "defeated",
            key,
            message,
            "keep the allocator of the backend in use",
            "source",
            cause="conflicting-options",
        )
    if read(target, key := "enable_htp_fp16_precision") == "0" and target.is_htp:
        message = f"{key}=0 does not give float32: HTP computes float in float16 at either setting"
        yield Flaw(
            "ignored-option",
            "advice",
            key,
            message,
            "rescale what needs float32, or keep its op types on the CPU with the provider option op_affinity",
            cause="no-float32",
        )


def _chip_lists(target: Target) -> Iterator[Flaw]:
    lengths = {key: len([*filter(None, read(target, key).split(","))]) for key in ("soc_model", "htp_arch", "vtcm_mb")}
    key = "soc_model" if "," in read(target, "soc_model") else "htp_arch"
    if target.runtime_release < _SEVERAL_CHIPS_SINCE:
        message = f"onnxruntime-qnn {target.runtime} does not take a list for {key}"
        remedy = "upgrade to 2.5.0 or later, or compile once for each chip"
        yield Flaw("ignored-option", "defeated", key, message, remedy, "source", cause="newer-option")
    elif not is_on(target, "ep.context_enable"):
        remedy = "give one chip, or add the session option ep.context_enable=1 and compile on x86-64"
        yield _fatal(key, f"{key} is a list, which needs ep.context_enable=1", remedy, cause="incomplete-options")
    elif is_on(target, "ep.share_ep_contexts") or is_on(target, "ep.stop_share_ep_contexts"):
        yield _fatal(key, f"{key} is a list, which cannot go with shared contexts", "compile once for each chip")
    elif len({lengths["soc_model"], lengths["htp_arch"]} - {0}) > 1:
        yield _fatal(key, "soc_model and htp_arch list different numbers of chips", "remove htp_arch")
    elif lengths["vtcm_mb"] not in (0, 1, lengths[key]):
        yield _fatal("vtcm_mb", f"vtcm_mb and {key} list different numbers of chips", "give one size, or one for each")
