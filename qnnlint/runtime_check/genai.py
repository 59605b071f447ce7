"""The runtime check of a bundle: a prompt and a few further tokens through onnxruntime-genai."""

from __future__ import annotations

import copy
import io
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from qnnlint.bundle.bundle import Bundle
from qnnlint.bundle.config import DECODER, is_int32
from qnnlint.bundle.stage import Stage
from qnnlint.errors import QnnlintError
from qnnlint.model.weights import escapes_folder
from qnnlint.runtime_check.far_side.genai_worker import LOGITS
from qnnlint.runtime_check.host import connect
from qnnlint.runtime_check.input_files import read_samples
from qnnlint.runtime_check.numbers import Judge, compare
from qnnlint.runtime_check.observations import Observations, OutputCheck
from qnnlint.runtime_check.running import Job, Run, Runner
from qnnlint.runtime_check.session_options import options_for
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.runtime_check.staging import companion_files, stage
from qnnlint.runtime_check.system_library import describe_unread_binaries
from qnnlint.wording import count, listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Tensor

_STEPS = 4
_SHORTEST_PROMPT, _PAST_THE_WINDOW = 16, 5
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_FOR_ONE_MODEL = ("state", "latency_budget", "save_repro", "save_context", "save_dlc", "profile")


def observe_bundle(
    bundle: Bundle, reference: Bundle | Graph | None, settings: RuntimeSettings, progress: Callable[[str], None]
) -> Observations:
    """Every run is given the same tokens, whatever it would have chosen, so that each step can be compared."""
    seen = Observations(settings.timeout, host=settings.remote)
    if given := [f"--{name.replace('_', '-')}" for name in _FOR_ONE_MODEL if getattr(settings, name)]:
        seen.problems.append(f"{listing(given)} cannot be used on a bundle; give a stage's file")
    if any(each.place[:2] != DECODER for each in bundle.stages) or not bundle.stages:
        raise QnnlintError("the runtime check runs only a decoder or a pipeline of its stages; give a stage's file")
    tokens = _given_tokens(bundle, settings) or _random_tokens(bundle, settings.seed)
    with connect(settings) as host:
        runner = Runner(host, settings)
        seen.notes += describe_unread_binaries(runner, bundle)
        run = _generate(runner, bundle, tokens, progress, tokenise=not settings.inputs)
        _record(seen, run, bundle)
        if run.stop is not None:
            return seen
        tokens = run.facts["tokens"]
        origin = "given" if settings.inputs else "English text" if "tokenised" in run.facts else "random tokens"
        seen.inputs = {bundle.names.input_ids: origin}
        seen.notes.append(f"ran a prompt of {count(len(tokens) - _STEPS, 'token')} and {_STEPS} more ({origin})")
        actual = _logits(runner, run)
        try:
            expected = None if reference is None else _expected(runner, reference, bundle, tokens, progress)
        except QnnlintError as error:
            seen.problems.append(f"--reference {settings.reference}: {error}")
            expected = None
    _compare(seen, bundle, expected, actual, settings)
    return seen


def _given_tokens(bundle: Bundle, settings: RuntimeSettings) -> list[int]:
    name = bundle.names.input_ids
    graph = next((each.graph for each in bundle.stages if name in each.inputs), None)
    if not settings.inputs or graph is None:
        return []
    sample = next(read_samples(graph, settings.inputs), None)
    tokens = [] if sample is None or name not in sample.feeds else sample.feeds[name].ravel().tolist()
    most = min(bundle.config.max_length, _longest_prompt(bundle) + _STEPS)
    if not _STEPS + 2 <= len(tokens) <= most:
        raise QnnlintError(f"--inputs must give from {_STEPS + 2} to {most:,} tokens as {name}")
    if not all(0 <= token < (bundle.config.number("model", "vocab_size") or 0) for token in tokens):
        raise QnnlintError("--inputs has a token outside the vocabulary")
    if not set(tokens[-_STEPS:]).isdisjoint(_special_tokens(bundle)):
        raise QnnlintError(f"--inputs has the padding or an end token among its last {_STEPS}, at which GenAI stops")
    return tokens


def _longest_prompt(bundle: Bundle) -> int:
    """The padding of its last window must fit as well."""
    window, length = max(bundle.config.window or 1, 1), bundle.config.max_length
    return (length - _STEPS - 1) // window * window


def _special_tokens(bundle: Bundle) -> list[int]:
    """GenAI takes the one for the end of a prompt, and stops at the others."""
    ends = bundle.config.get("model", "eos_token_id")
    given = [bundle.config.number("model", "pad_token_id") or 0, *(ends if isinstance(ends, list) else [ends])]
    return [int(token) for token in given if is_int32(token)]


def _random_tokens(bundle: Bundle, seed: int) -> list[int]:
    """The prompt ends within a later window, so that both the carrying over and the padding are tried."""
    config = bundle.config
    window = max(config.window or 1, 1)
    whole_windows = max(window, _SHORTEST_PROMPT // window * window)
    prompt = min(whole_windows + min(_PAST_THE_WINDOW, window - 1), _longest_prompt(bundle) - 1)
    special = _special_tokens(bundle)
    usable = [token for token in range(min(config.number("model", "vocab_size") or 0, 1 << 14)) if token not in special]
    return [int(token) for token in np.random.default_rng(seed).choice(usable or [0], max(prompt, 2) + _STEPS)]


def _generate(
    runner: Runner, bundle: Bundle, tokens: Sequence[int], progress: Callable[[str], None], *, tokenise: bool = False
) -> Run:
    folder = bundle.config.path.parent
    names = [Path(name) for name in _TOKENIZER_FILES]
    for each in (each for each in bundle.stages if not escapes_folder(each.session.filename)):
        model = Path(each.session.filename)
        names += [model, *(model.parent / name for name in (companion_files(each.graph) if each.graph else ()))]
    files = [name.as_posix() for name in dict.fromkeys(names) if (folder / name).is_file()]
    on_qnn = [each for each in bundle.stages if each.on_qnn]
    job = {
        "folder": runner.stage_folder(folder, files),
        "files": files,
        "config": _config(runner, bundle, simulator=False),
        "simulator_config": _config(runner, bundle, simulator=True),
        "device": on_qnn[0].target.device.lower() if on_qnn else None,
        "tokens": list(tokens),
        "steps": _STEPS,
        "tokenise": tokenise,
        "special": _special_tokens(bundle),
    }
    return runner.run_script("genai_worker.py", job, lambda phase: progress(f"GenAI: {phase}"))


def _config(runner: Runner, bundle: Bundle, *, simulator: bool) -> dict[str, Any]:
    """The bundle's config, with the user's options and those that the machine needs."""
    config: dict[str, Any] = copy.deepcopy(bundle.config.document)
    if bundle.key_faults:  # GenAI is to refuse it as it is
        return config
    for each in bundle.stages:
        section = reduce(lambda parent, step: parent[step], each.place, cast("Any", config))
        section["filename"] = each.session.filename
        if each.on_qnn:
            section["session_options"] = _session_options(runner, each, simulator=simulator)
            section["run_options"] = dict(each.target.run_options)
            section.pop("inherit_session_options", None)
    return config


def _session_options(runner: Runner, each: Stage, *, simulator: bool) -> dict[str, Any]:
    options = options_for(each.target, simulator=simulator, compiled=True)
    provider = options.provider
    if affinity := provider.get("op_affinity"):
        provider["op_affinity"] = runner.staged_affinity(affinity)
    if simulator and PureWindowsPath(provider.get("backend_path", "")).stem.lower() in ("qnnhtp", "libqnnhtp"):
        del provider["backend_path"]  # it names the device's library
        provider["backend_type"] = "htp"
    own = {key: value for key, value in each.session.settings.items() if key != "enable_profiling"}
    filters = {key: value for key, value in own["provider_options"]["qnn"].items() if isinstance(value, dict)}
    return {**own, **options.session, "provider_options": [{"qnn": provider | ({} if simulator else filters)}]}


def _record(seen: Observations, run: Run, bundle: Bundle) -> None:
    seen.stop, seen.device, seen.versions = run.stop, run.facts.get("device"), run.facts.get("versions", {})
    seen.provider, seen.timings = run.facts.get("provider"), run.timings()
    if run.stop is None:
        return
    on_simulator = seen.device == "simulator"
    if run.stop.outcome == "unavailable":
        remedy = '; install the extra qnnlint[genai] (in a checkout: pip install ".[genai]")'
        seen.problems.append(run.stop.message + remedy * ("is not installed" in run.stop.message))
    elif on_simulator and any(each.target.is_gpu for each in bundle.stages if each.on_qnn):
        _excuse(seen, "the GPU backend does not start on x86-64")
    elif on_simulator and run.stop.outcome == "crashed" and bundle.shares_weights:
        _excuse(seen, "contexts with shared weights crash the x86-64 simulator")


def _excuse(seen: Observations, why: str) -> None:
    message = f"{why}, which says nothing of the bundle; run the check on a device, with --remote"
    seen.stop = seen.stop and seen.stop._replace(outcome="unavailable", message=message, signal=None)
    seen.problems.append(message)


def _logits(runner: Runner, run: Run) -> Array:
    return np.asarray(np.load(io.BytesIO(runner.host.read(run.file(LOGITS)))))


def _expected(
    runner: Runner, reference: Bundle | Graph, bundle: Bundle, tokens: list[int], progress: Callable[[str], None]
) -> Array:
    """The reference's logits after the prompt and after each further token."""
    if isinstance(reference, Bundle):
        run = _generate(runner, reference, tokens, progress)
    else:
        assert reference.info.path is not None
        feeds = runner.stage_feeds([{each.name: _feed(each, bundle, tokens) for each in reference.inputs}])
        run = runner.run(Job(stage(runner, reference.info.path, reference, {}), None, feeds), progress)
    if run.stop is not None:
        raise QnnlintError(f"it does not run: {run.stop.message}")
    if isinstance(reference, Bundle):
        return _logits(runner, run)
    logits = run.outputs.get(bundle.names.logits)
    if logits is None or logits.shape[:-1] != (1, len(tokens)):
        raise QnnlintError(f"it has no output '{bundle.names.logits}' with a row for every token")
    return logits[0, -_STEPS - 1 :]


def _feed(tensor: Tensor, bundle: Bundle, tokens: list[int]) -> Array:
    """An input of a whole decoder, which takes all the tokens at once and starts with an empty cache."""
    names, length = bundle.names, len(tokens)
    rows = {names.input_ids: tokens, names.attention_mask: [1] * length, names.position_ids: list(range(length))}
    if tensor.name in rows:
        return np.array([rows[tensor.name]], tensor.dtype)
    if tensor.name in names.lengths:
        return np.full((1,) * (tensor.rank or 0), length - (tensor.name == names.lengths[0]), tensor.dtype)
    if names.present_of(tensor.name) and tensor.shape is not None and tensor.rank == 4:
        heads, size = (bundle.config.number(*DECODER, key) or 1 for key in ("num_key_value_heads", "head_size"))
        pairs = zip(tensor.shape, (1, heads, 0, size), strict=True)
        return np.zeros([dim if isinstance(dim, int) else given for dim, given in pairs], tensor.dtype)
    raise QnnlintError(f"its input '{tensor.name}' is none that the bundle's config names")


def _compare(
    seen: Observations, bundle: Bundle, expected: Array | None, actual: Array, settings: RuntimeSettings
) -> None:
    """Without a reference, only NaN and infinities can be found."""
    graph = next(each.graph for each in bundle.stages if each.graph is not None)
    judge = Judge(graph, settings.min_cosine)
    for step, got in enumerate(actual):
        found = compare(
            f"decode step {step}" if step else "prefill",
            np.nan_to_num(got) if expected is None else expected[step],
            got,
        )
        if (fault := judge.fault(found)) or expected is not None:
            seen.outputs.append(OutputCheck(found, fault))
    if expected is None:
        seen.notes.append("the logits were not compared with any others; give --reference, a bundle or a model")
    elif expected.shape == actual.shape:
        worst = min(output.backend.cosine or 0 for output in seen.outputs)
        same = int((expected.argmax(-1) == actual.argmax(-1)).sum())
        seen.notes.append(
            f"cosine {worst:.4f} or more to the reference, and its top token at {same} of {len(actual)} steps"
        )
