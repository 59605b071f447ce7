"""Keys that the runtime never looks up."""

import re
from collections.abc import Iterator

from qnnlint.target.options.attributes import C_API_KEYS
from qnnlint.target.options.flaw import Flaw
from qnnlint.target.options.table import GENERAL_FAMILIES, OPTIONS, PROVIDER_PREFIX, Given, Scope, given_options
from qnnlint.target.target import MEASURED_RUNTIME, Target
from qnnlint.wording import did_you_mean, printable

_CAPTURE = re.compile(r"cuda_?graph|hip_?graph|graph_?capture|capture_?graph|graph_?replay|gpu_graph_id", re.IGNORECASE)
_OTHER_PROVIDER = re.compile(r"ep\.(?!qnn)(\w+executionprovider|cuda|dml|nnapi|webgpu)\.")
_SETTERS = {"provider": "--ep-option", "session": "--session-option", "run": "--run-option"}
_DYNAMIC = "pass it to `set_ep_dynamic_options` on the created session"

# Names from older releases or from the documentation, with what works today.
_SUCCESSORS = {
    "qnn.perf_mode": "use the run option qnn.htp_perf_mode, whatever the provider's documentation says",
    "qnn_context_cache_enable": "use the session option ep.context_enable",
    "qnn_context_cache_path": "use the session option ep.context_file_path",
    "qnn_context_embed_mode": "use the session option ep.context_embed_mode",
    "enable_htp_weight_sharing": "use the session option ep.share_ep_contexts",
    "disabled_optimizers": "use the session option optimization.disable_specified_optimizers, with semicolons",
    "log_id": "use the session option logid",
    "ep.dynamic.workload_type": _DYNAMIC,
    "ep.dynamic.qnn_htp_performance_mode": _DYNAMIC,
    "kvcache_rewind": _DYNAMIC,
}


def review(target: Target) -> Iterator[Flaw]:
    for given in given_options(target):
        if given.option is None:
            if _CAPTURE.search(given.key):
                yield from _capture(given)
            elif not _is_for_others(given):
                yield _unknown(given, target)
        elif target.runtime_release < given.option.since and given.active:
            first = ".".join(map(str, (*given.option.since, 0)))
            message = f"onnxruntime-qnn {target.runtime} does not know the option {given.key}, and ignores it"
            remedy = f"upgrade the target to {first} or later, or remove the option"
            yield Flaw("unknown-option", "defeated", given.key, message, remedy, "source", cause="newer-option")


def _is_for_others(given: Given) -> bool:
    return given.scope == "session" and bool(given.key.startswith(GENERAL_FAMILIES) or _OTHER_PROVIDER.match(given.key))


def _capture(given: Given) -> Iterator[Flaw]:
    if given.value.lower() in ("", "false", "-1") or (given.value == "0" and given.key != "gpu_graph_id"):
        return
    message = f"{given} does nothing on QNN, which has no graph capture or replay"
    remedy = (
        "remove it; a QNN partition is already one compiled graph\n"
        "session.disable_cpu_ep_fallback=1 proves that the whole model is in one, and ep.context_enable=1 saves it"
    )
    yield Flaw("capture-option", "advice" if _is_for_others(given) else "defeated", given.key, message, remedy)


def _unknown(given: Given, target: Target) -> Flaw:
    message = f"the runtime ignores the unknown {given.scope} option '{given.key}'"
    # Keys may have been added since the table was made.
    newer = target.runtime_release > Target().runtime_release
    bare = given.key[len(PROVIDER_PREFIX) :] if given.key.lower().startswith(PROVIDER_PREFIX) else given.key
    bare = C_API_KEYS.get(bare, bare)
    home = next((scope for scope, options in OPTIONS.items() if bare in options), None)
    if home is not None:
        message = f"'{given.key}' is ignored as a {given.scope} option"
        remedy = f"set {bare} as a {home} option ({_SETTERS[home]} {bare}={printable(given.value)})"
    elif given.key in _SUCCESSORS:
        remedy = _SUCCESSORS[given.key]
    elif "polling" in given.key.lower():
        remedy = "RPC polling has no option of its own: htp_performance_mode=burst turns it on"
    elif guess := _guess(given.key, given.scope):
        message += guess
        remedy = "correct the key; the runtime matches it exactly, letter case included"
    elif newer:
        message = f"the {given.scope} option '{given.key}' is unknown to onnxruntime-qnn {MEASURED_RUNTIME}"
        return Flaw(
            "unknown-option",
            "advice",
            given.key,
            message,
            f"check that {target.runtime} has added it",
            cause="unknown-key",
        )
    else:
        remedy = "remove it"
    return Flaw(
        "unknown-option", "defeated", given.key, message, remedy, cause="misplaced-option" if home else "unknown-key"
    )


def _guess(key: str, scope: Scope) -> str:
    """A key is often a real one with its start or end left off. Keys that do nothing from Python are never advised."""
    longer = [name for name in OPTIONS[scope] if len(key) > 3 and (name.startswith(key) or name.endswith(key))]
    guess = did_you_mean(min(longer, key=len, default=key), OPTIONS[scope])
    return next((guess.replace(bad, name) for bad, name in C_API_KEYS.items() if f"'{bad}'" in guess), guess)
