"""Runs one model in a guarded child, and gathers what it said."""

from __future__ import annotations

import io
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.far_side.worker import CREATE, FIRST_RUN, LOAD, TIMED_RUNS, outputs_file
from qnnlint.runtime_check.host import Host, HostError
from qnnlint.runtime_check.native_log import telling_lines, tidy
from qnnlint.runtime_check.observations import Stop, Timings
from qnnlint.runtime_check.session_options import CONTEXT_PATH, Options, options_for
from qnnlint.runtime_check.settings import RuntimeSettings

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array
    from qnnlint.schemas.runtime import Outcome
from qnnlint.runtime_check.far_side.supervisor import runtime_spelling
from qnnlint.target import Target

_DOING = {LOAD: "loading the runtime", CREATE: "creating the session", FIRST_RUN: "first run", TIMED_RUNS: "timed runs"}
_WINDOWS_CRASHES = {
    0xC0000005: "ACCESS_VIOLATION",
    0xC0000094: "INTEGER_DIVIDE_BY_ZERO",
    0xC00000FD: "STACK_OVERFLOW",
    0xC0000409: "STACK_BUFFER_OVERRUN",
}


class StagedModel(NamedTuple):
    """A model where the worker can read it."""

    path: str
    data_folder: str | None = None  # of its external data, when that is not beside it
    compiled: bool = False  # holds EPContext nodes


class StagedFeeds(NamedTuple):
    """Sets of inputs, to be run in turn. Each names its inputs' positions in one file of arrays."""

    path: str
    steps: list[dict[str, int]]
    common: dict[str, int]  # for inputs that a step does not name
    state: Mapping[str, str] = {}  # outputs, each with the input that it feeds in the next step
    seconds: float | None = None  # steps that would end later are left out
    # With these outputs, none is kept: a later step's result is their squared error against the first step's,
    # each divided by the number given here.
    scored: Mapping[str, float] = {}


class Job(NamedTuple):
    model: StagedModel
    target: Target | None  # None for the CPU provider alone
    feeds: StagedFeeds | None = None  # None to create the session and no more
    extra: Options = Options({}, {})
    optimise: bool = True
    trace: bool = False  # record the placement
    dump: bool = True  # and with it, the provider's op trace and the graph that it is shown
    runs: int = 0  # the most timed runs, after the first
    patience: float = 1.0  # multiplies the deadline
    simplify: bool = False  # write the model as the runtime's basic optimisations leave it
    earlier: tuple[Job, ...] = ()  # sessions to create first, in the same process
    bind_shared: bool = False  # at the end, run and time the first step again with its tensors in shared memory


@dataclass
class Run:
    folder: str = ""
    stop: Stop | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # the worker's events, merged
    results: list[Any] = field(default_factory=list)  # of each step: its outputs' names, or its score
    outputs: dict[str, Array] = field(default_factory=dict)  # of the first step
    files: dict[str, int] = field(default_factory=dict)  # what the runtime wrote, with sizes

    @property
    def created(self) -> bool:
        return "create_seconds" in self.facts

    @property
    def ran(self) -> bool:
        return "first_run_seconds" in self.facts

    def file(self, name: str) -> str:
        """The host's name for one of `files`."""
        return f"{self.folder}/work/{name}"

    def timings(self) -> Timings | None:
        return timings_of(self.facts) if self.created else None


def timings_of(facts: Mapping[str, Any]) -> Timings:
    """The figures for the seconds that a worker has told."""
    warm_up, runs = facts.get("warm_up_seconds", []), facts.get("run_seconds", [])
    return Timings(
        create_ms=_milliseconds(facts["create_seconds"]) if "create_seconds" in facts else None,
        first_run_ms=_milliseconds(facts["first_run_seconds"]) if "first_run_seconds" in facts else None,
        warm_up_runs=len(warm_up),
        warm_up_ms=_milliseconds(sum(warm_up)) if warm_up else None,
        runs=len(runs),
        p50_ms=_milliseconds(statistics.median(runs)) if runs else None,
        p90_ms=_milliseconds(float(np.percentile(runs, 90))) if runs else None,
        mean_ms=_milliseconds(statistics.fmean(runs)) if runs else None,
        peak_memory_bytes=facts.get("peak_memory") or None,
    )


class Results(Sequence[dict[str, "Array"]]):
    """The outputs of a run's steps. Each is fetched when it is asked for, since all together may not fit in memory."""

    def __init__(self, runner: Runner, run: Run, names: Mapping[str, str] | None = None) -> None:
        """`names` renames outputs."""
        self._runner = runner
        self._run = run
        self._names = names or {}

    def __len__(self) -> int:
        return len(self._run.results)

    def __getitem__(self, step: Any) -> Any:
        outputs = self._runner.outputs(self._run, range(len(self))[step])
        return {self._names.get(name, name): values for name, values in outputs.items()}


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 4)


class Runner:
    """Puts models and inputs on a host, and runs jobs there."""

    def __init__(self, host: Host, settings: RuntimeSettings) -> None:
        self.host = host
        self.settings = settings
        self._affinity_files: dict[str, str] = {}

    def stage_folder(self, folder: Path, names: Iterable[str]) -> str:
        """Where the worker finds these files. Locally that is where they are."""
        if self.host.remote is None:
            return str(runtime_spelling(folder.absolute()))
        copy = self.host.new_folder()
        for name in dict.fromkeys(names):
            try:
                with (folder / name).open("rb") as file:
                    self.host.put(f"{copy}/{name}", file)
            except OSError as error:
                raise QnnlintError(f"cannot read {folder / name}: {error.strerror}") from error
        return self.host.path(copy)

    def stage_proto(self, model: onnx.ModelProto, folder: str | None = None) -> str:
        try:
            content = model.SerializeToString()
        except Exception as error:  # protobuf's own error types differ between its implementations
            raise QnnlintError("the model is too large to hand to the runtime; save it with external data") from error
        return self.host.put(f"{folder or self.host.new_folder()}/model.onnx", content)

    def stage_feeds(
        self, steps: Iterable[Mapping[str, Array]], folder: str | None = None, common: Mapping[str, Array] | None = None
    ) -> StagedFeeds:
        """An array that several steps share is stored once."""
        arrays: dict[int, tuple[int, Array]] = {}

        def positions(feeds: Mapping[str, Array]) -> dict[str, int]:
            return {name: arrays.setdefault(id(array), (len(arrays), array))[0] for name, array in feeds.items()}

        placed, shared = [positions(feeds) for feeds in steps], positions(common or {})
        archive = io.BytesIO()
        np.savez(archive, *(array.astype(str) if array.dtype == object else array for _, array in arrays.values()))
        return StagedFeeds(self.host.put(f"{folder or self.host.new_folder()}/feeds.npz", archive), placed, shared)

    def run(self, job: Job, progress: Callable[[str], None] | None = None, limit: float | None = None) -> Run:
        """Run a job to its end. Each phase has the settings' deadline, and all together have `limit` seconds."""
        run = Run(self.host.new_folder())
        if progress:
            progress(_DOING[LOAD])
        try:
            for event in self.host.run(run.folder, self._describe(job), self.settings.timeout * job.patience, limit):
                run.facts.update(event)
                if "result" in event:
                    run.results.append(event["result"])
                if progress and job.feeds and "step" in event:
                    progress(f"run {event['step'] + 1:,} of {len(job.feeds.steps):,}")
                elif progress and "phase" in event:
                    progress(_DOING[event["phase"]])
        except HostError as error:  # a model can take the whole device down
            raise HostError(f"{error} (in phase {run.facts.get('phase', LOAD)})") from error
        run.files = run.facts["files"]
        run.stop = self._stop(run.facts)
        if run.ran and job.feeds and not job.feeds.scored:
            run.outputs = self.outputs(run, 0)
        return run

    def run_script(self, name: str, job: dict[str, Any], progress: Callable[[str], None] | None = None) -> Run:
        """Have the worker call `work` in another module of the far side. `progress` is told each phase."""
        job = {**job, "script": Path(name).stem, "provider": self._provider()}
        run = Run(self.host.new_folder())
        for event in self.host.run(run.folder, job, self.settings.timeout, None):
            run.facts.update(event)
            if progress and "phase" in event:
                progress(event["phase"])
        run.stop = self._stop(run.facts)
        return run

    def outputs(self, run: Run, step: int) -> dict[str, Array]:
        return self.saved_arrays(run, outputs_file(step), run.results[step])

    def saved_arrays(self, run: Run, file: str, names: Sequence[str]) -> dict[str, Array]:
        with np.load(io.BytesIO(self.host.read(run.file(file)))) as stored:
            return {name: stored[f"arr_{position}"] for position, name in enumerate(names)}

    def _provider(self) -> dict[str, str | None]:
        library = self.settings.provider_library
        return {"kind": self.settings.provider, "library": None if library is None else str(library)}

    def _options(self, job: Job, *, simulator: bool) -> dict[str, Any]:
        if job.target is None:
            # Threads that spin make timed runs a little faster, and the others only more costly.
            return job.extra.plus(Options({}, {} if job.runs else {"session.intra_op.allow_spinning": "0"}))._asdict()
        options = options_for(job.target, simulator=simulator, compiled=job.model.compiled).plus(job.extra)
        if job.model.compiled and job.model.data_folder:
            options.session.setdefault(CONTEXT_PATH, f"{job.model.data_folder}/model.onnx")
        if affinity := options.provider.get("op_affinity"):
            options.provider["op_affinity"] = self.staged_affinity(affinity)
        if self.host.remote is None:
            # The worker has another working directory. A bare library name is for the loader to find.
            for key in ("backend_path", "qnn_saver_path", "qnn_ir_backend_path"):
                if Path(library := options.provider.get(key, "")).is_file() and Path(library).name != library:
                    options.provider[key] = str(Path(library).absolute())
        return options._asdict()

    def staged_affinity(self, given: str) -> str:
        path = Path(given)
        if given not in self._affinity_files and path.is_file():
            self._affinity_files[given] = f"{self.stage_folder(path.parent, [path.name])}/{path.name}"
        return self._affinity_files.get(given, given)

    def _describe(self, job: Job) -> dict[str, Any]:
        target = job.target
        return {
            "model": job.model.path,
            "data_folder": job.model.data_folder,
            "backend": target and ("gpu" if target.is_gpu else "htp"),
            "provider": self._provider(),
            "options": self._options(job, simulator=False),
            "simulator_options": self._options(job, simulator=True),
            "run_options": dict(target.run_options) if target else {},
            "optimise": job.optimise,
            "simplify": job.simplify,
            "earlier": [self._describe(each) for each in job.earlier],
            "trace": job.trace,
            "dump": job.dump,
            "feeds": job.feeds and job.feeds._asdict(),
            "runs": job.runs,
            "bind_shared": job.bind_shared,
            "run_seconds": min(self.settings.run_seconds, self.settings.timeout / 2),
        }

    def _stop(self, facts: Mapping[str, Any]) -> Stop | None:
        ending, phase = facts["ending"], facts.get("phase", LOAD)
        outcome: Outcome | None = facts.get("outcome")
        message, signal = tidy(self._without_scratch(facts.get("message", ""))), None
        if outcome == "ok":
            return None
        if outcome is None and ending["expired"]:
            outcome, message = "timeout", f"no answer within {self.settings.timeout:g} s"
        elif outcome is None:
            outcome, signal = "crashed", ending["signal"] or _WINDOWS_CRASHES.get(ending["code"])
            message = f"the process died of {signal}" if signal else f"the process exited with code {ending['code']}"
        return Stop(outcome, phase, message, signal, telling_lines(self._without_scratch(ending["log"]), message))

    def _without_scratch(self, text: str) -> str:
        """The scratch folder's name means nothing to the user, and changes on every run."""
        separator = r"[/\\]"
        folder = separator.join(map(re.escape, re.split(separator, self.host.path(""))))
        return re.sub(rf"{folder}\d+{separator}?", "", text)
