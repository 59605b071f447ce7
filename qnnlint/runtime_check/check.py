"""The runtime check, from a model to observations."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.accuracy import AccuracyCheck
from qnnlint.runtime_check.artefacts import Artefacts
from qnnlint.runtime_check.backend_start import failure_to_start
from qnnlint.runtime_check.culprit import find_culprit
from qnnlint.runtime_check.export import part_of
from qnnlint.runtime_check.far_side.worker import CREATE, FIRST_RUN, LOAD, SAMPLES, TIMED_RUNS
from qnnlint.runtime_check.host import HostError, connect
from qnnlint.runtime_check.inputs import NUMPY_TYPES
from qnnlint.runtime_check.layers.search import Repro
from qnnlint.runtime_check.memhandle import memhandle_of
from qnnlint.runtime_check.native_log import named_nodes
from qnnlint.runtime_check.node_map import NodeMap
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.observations import Culprit, Divergence, Observations, OutputCheck, Stop
from qnnlint.runtime_check.reconcile import differences, is_refuted, reconcile
from qnnlint.runtime_check.reference import Reference, ReferenceFile, open_reference
from qnnlint.runtime_check.running import Job, Results, Run, Runner
from qnnlint.runtime_check.samples import CannotGenerateError, SampleSet, gather_samples
from qnnlint.runtime_check.session_options import compile_only_option, redirected
from qnnlint.runtime_check.staging import stage
from qnnlint.runtime_check.trials import Trials, feeds_for
from qnnlint.target import MEMHANDLE_OPTION
from qnnlint.wording import listing

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array, Graph
    from qnnlint.placement.placement import Placement
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.target import Target

__all__ = ["observe", "reconcile"]

# The CPU provider fuses these into integer kernels, whose own error would be blamed on the target.
_QUANTISED_OPS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulNBits")


def observe(
    model: Path | onnx.ModelProto,
    graph: Graph,
    target: Target,
    predicted: Placement,
    settings: RuntimeSettings,
    progress: Callable[[str], None],
) -> Observations:
    """Ask the real runtime. Whatever goes wrong is in the answer; only Ctrl-C raises."""
    seen = Observations(settings.timeout, host=settings.remote, latency_budget_ms=settings.latency_budget)
    if not settings.run_anyway and any(failure.refusal.effect == "hangs" for failure in predicted.failures):
        seen.stop = Stop("skipped", None, "the model is known to hang this backend; pass --run-anyway to try it")
        return seen
    try:
        check = _Check(graph, target, predicted, settings, progress, seen)
        if settings.remote:
            progress(f"copying the model to {settings.remote}")
        with connect(settings) as host:
            check.run(Runner(host, settings), model)
    except QnnlintError as error:
        seen.problems.append(f"runtime check: {error}")
        if seen.stop is None and seen.timings is None:
            seen.stop = Stop("unavailable" if isinstance(error, HostError) else "skipped", None, str(error))
    return seen


class _Check:
    def __init__(
        self,
        graph: Graph,
        target: Target,
        predicted: Placement,
        settings: RuntimeSettings,
        progress: Callable[[str], None],
        seen: Observations,
    ) -> None:
        """Reads the user's files, so that a mistake in them costs no compilation."""
        self._graph = graph
        self._target = target
        self._predicted = predicted
        self._settings = settings
        self._progress = progress
        self._seen = seen
        self._given = self._gather_samples()
        self._feeds: dict[str, Array] | None = None  # those on which the runtime stopped, or an output is worst
        self._reference: ReferenceFile | None = None
        if settings.reference is not None:
            self._reference = open_reference(settings.reference, graph, target.dims)

    def _gather_samples(self) -> SampleSet | None:
        """None when the session can only be created."""
        seen = self._seen
        try:
            given = gather_samples(self._graph, self._settings)
            for x in (x for x in self._graph.outputs if x.dtype not in ("", *NUMPY_TYPES)):
                raise CannotGenerateError(f"numpy cannot hold the {x.dtype} output '{x.name}'")
        except CannotGenerateError as error:
            if not compile_only_option(self._target):
                seen.problems.append(f"runtime check: the session was not run: {error}")
                return None
        if option := compile_only_option(self._target):
            seen.notes.append(f"the session was not run, because with {option} it computes no results")
            return None
        seen.notes += given.notes
        seen.inputs = given.sources
        return given

    def run(self, runner: Runner, model: Path | onnx.ModelProto) -> None:
        seen, given = self._seen, self._given
        staged = stage(runner, model, self._graph, self._target.dims)
        feeds = None
        if given is not None:
            feeds = runner.stage_feeds(given.steps)._replace(state=given.state, seconds=self._settings.sample_seconds)
        job = Job(staged, self._target, feeds, trace=True, runs=self._settings.runs)
        job = job._replace(bind_shared=self._target.is_htp and self._target.flag(MEMHANDLE_OPTION))
        run = self._on_target(runner, job)
        if run.stop is not None and run.stop[:2] == ("crashed", CREATE):
            # The provider's dumps crash on some models that it can otherwise take, such as those with sequences.
            job = job._replace(dump=False)
            run = self._on_target(runner, job)
        stopped_at = run.facts["step"] if run.stop is not None and run.stop.phase == SAMPLES else None
        if given and feeds and given.is_awkward(stopped_at) and self._on_cpu(runner, job, timed=False).stop:
            del given.samples[-1], feeds.steps[-1]  # the model is not meant for awkward values
            run = self._on_target(runner, job)
        run.stop = failure_to_start(runner, self._target, run) or run.stop
        seen.stop, seen.versions = run.stop, run.facts.get("versions", {})
        seen.provider = run.facts.get("provider")
        if run.stop is not None and run.stop.outcome == "unavailable":
            seen.problems.append(f"runtime check unavailable: {run.stop.message}{self._installation_hint(run)}")
            return
        self._record(run)
        if job.bind_shared:
            seen.memhandle = memhandle_of(runner, run, self._target, Judge(self._graph, self._settings.min_cosine))
            if seen.memhandle.reason and run.stop is None and run.facts.keys() & {"bound", "bound_failure"}:
                seen.problems.append(f"runtime check: shared memory was not timed: {seen.memhandle.reason}")
            job = job._replace(bind_shared=False)
        if run.stop is None and run.ran:
            self._compare(runner, job, Results(runner, run))
        elif run.stop is not None and run.stop.phase != LOAD:
            self._explain(runner, job, run, run.stop)
        first_only = job._replace(feeds=feeds and feeds._replace(steps=feeds.steps[:1]))
        self._make_artefacts(Artefacts(runner, self._graph, self._target, first_only, seen.artefacts), run)

    def _installation_hint(self, run: Run) -> str:
        if "missing" not in run.facts:
            return ""
        if self._settings.remote:
            return f" on {self._settings.remote}; install onnxruntime-qnn there, or choose another --remote-python"
        if self._settings.runtime_python or run.facts["missing"] == "windowsml":
            return "; install it there, or choose another --runtime-python"
        return '; install the extra qnnlint[runtime] (in a checkout: pip install ".[runtime]")'

    def _record(self, run: Run) -> None:
        seen, predicted, target = self._seen, self._predicted, self._target
        seen.device, seen.timings = run.facts.get("device"), run.timings()
        if seen.device == "gpu" and compile_only_option(target):
            seen.device = None  # the session was made without starting the GPU
        if "assignment" in run.facts and seen.device:
            seen.placement = NodeMap(self._graph, predicted, run.facts).placement()
            seen.differences = differences(predicted, seen.placement)
            seen.predicted_partitions = None if predicted.unknown_nodes else len(predicted.partitions)
            if not seen.placement.partitions:
                seen.notes.append(f"no node ran on the {target.device}, so all the figures are the CPU's")
        elif run.created and seen.device and run.facts.get("placement_needs_a_run"):
            seen.notes.append("the placement is the predicted one: before 1.24, ONNX Runtime shows it only in a run")
        elif run.created and seen.device:
            seen.problems.append("runtime check: the placement cannot be read, as a node's name is not UTF-8")
        seen.refuted = [failure for failure in predicted.failures if is_refuted(failure, seen)]
        if (release := seen.versions.get("onnxruntime-qnn")) is None:
            seen.notes.append(f"the provider does not give its release, and the prediction is for {target.runtime}")
        elif release != target.runtime:
            seen.notes.append(f"the check ran with onnxruntime-qnn {release}, and the target has {target.runtime}")
        if seen.device == "npu" and not target.soc_assumed and not target.option("soc_model"):
            seen.notes.append(f"the check ran on the machine's own chip, which may not be {target.chip.part}")
        if options := redirected(target):
            seen.notes.append(f"the files of {listing(options)} were not kept; the --save flags keep such files")

    def _on_target(self, runner: Runner, job: Job) -> Run:
        return runner.run(job, lambda doing: self._progress(f"{self._target.name}: {doing}"))

    def _on_cpu(self, runner: Runner, job: Job, *, timed: bool) -> Run:
        """A timed session is optimised as an application's would be; the other runs the graph as written."""
        plain = job._replace(target=None, trace=False, optimise=timed, bind_shared=False)
        plain = plain._replace(runs=job.runs if timed else 0)
        return runner.run(plain, lambda doing: self._progress(f"CPU provider: {doing}"))

    def _compare(self, runner: Runner, job: Job, actual: Results) -> None:
        seen, given = self._seen, self._given
        assert given is not None
        check, steps = AccuracyCheck(runner, self._graph, given, self._progress), given.steps[: len(actual)]
        reference, originals = None, None
        if self._reference is not None:
            with self._attempt(f"--reference {self._settings.reference}", "running the reference"):
                reference = Reference(runner, self._reference)
                originals = reference.run(steps, given.state)
        if job.model.compiled:
            expected, originals = originals, None
            against = "its outputs are held against --reference" if expected else "compare it by giving --reference"
            seen.notes.append(f"the CPU provider cannot run a compiled model; {against}")
        else:
            expected = self._cpu_outputs(runner, job, check, len(actual))
        if expected is None:
            return
        seen.accuracy = accuracy = check.accuracy
        check.compare("backend", expected, actual)
        if originals is not None:
            check.compare("quantisation", originals, expected)
            check.compare("total", originals, actual)
        self._record_outputs(check, expected[0])
        if not job.model.compiled:
            on_cpu = (seen.placement or self._predicted).cpu_nodes
            check.search_backend(self._target, self._predicted, on_cpu, partial(check.on_cpu, job.model), actual)
        if reference is not None and originals is not None:
            check.search_quantisation(reference, expected)
        if faulty := accuracy.faulty("backend"):
            self._feeds = given.step_after(faulty[0].worst.step, actual)
        if (search := accuracy.searches.get("backend")) and search.culprits:
            first = search.culprits[0]
            fault = (
                "NaN, Inf or zeros are wrong" if first.own_error is None else f"relative error {first.own_error:.1%}"
            )
            seen.divergence = Divergence(first.node, first.tensor, fault, True, search.trials, search.seconds)

    def _record_outputs(self, check: AccuracyCheck, first: dict[str, Array]) -> None:
        """Each output at its worst. `first` is what the first sample should give."""
        seen = self._seen
        worst = {(summary.name, summary.against): summary.worst for summary in check.accuracy.summaries}
        for name in (name for name, against in worst if against == "backend"):
            output = OutputCheck(worst[name, "backend"].comparison, worst[name, "backend"].fault)
            if loss := worst.get((name, "quantisation")):
                total = worst[name, "total"].comparison
                output = output._replace(quantisation=loss.comparison, total=total, quantisation_fault=loss.fault)
            seen.outputs.append(output)
        if random := [name for name in first if check.judge.is_random(name)]:
            seen.notes.append(f"outputs that depend on random numbers were not compared: {listing(random)}")
        if blank := [name for name, values in first.items() if values.size > 1 and (values == values.flat[0]).all()]:
            seen.notes.append(f"these inputs make {listing(blank)} one value throughout, so agreement proves little")

    def _cpu_outputs(self, runner: Runner, job: Job, check: AccuracyCheck, ran: int) -> Results | None:
        assert job.feeds is not None
        assert self._given is not None
        as_written = bool(self._graph.nodes_of(*_QUANTISED_OPS))
        feeds = job.feeds._replace(steps=job.feeds.steps[: 1 if as_written else ran], seconds=None)
        cpu = self._on_cpu(runner, job._replace(feeds=feeds), timed=True)
        self._seen.cpu_timings = cpu.timings()
        if cpu.stop is None and not as_written:
            return Results(runner, cpu)
        try:
            return check.on_cpu(job.model, self._given.steps[:ran], self._given.state)
        except HostError:
            raise
        except QnnlintError as error:
            self._seen.problems.append(f"runtime check: the outputs were not compared, as {error}")
            return None

    def _explain(self, runner: Runner, job: Job, run: Run, stop: Stop) -> None:
        """Find out whether the inputs are to blame for a stop, and if not, which nodes are."""
        seen, settings = self._seen, self._settings
        if self._given is not None:
            sample = self._given.samples[run.facts["step"] if stop.phase == SAMPLES else 0]
            self._feeds = sample.feeds
            seen.notes += [f"it stopped on the sample {sample.name}"] if stop.phase == SAMPLES else []
        if stop.outcome == "timeout" and not settings.searches_hangs:
            return
        if "Unable to serialize model" in stop.message:  # optimized_model_filepath is at fault, and no node
            return
        if stop.outcome == "failed" and not job.model.compiled:
            cpu = self._on_cpu(runner, job if run.created else job._replace(feeds=None), timed=False)
            if cpu.stop is not None and cpu.stop.phase in (FIRST_RUN, SAMPLES):
                seen.blameless = True
                seen.problems.append(
                    f"runtime check: the CPU provider fails on these inputs too ({cpu.stop.message});"
                    " give valid ones with --inputs"
                )
                return
            if cpu.stop is not None and cpu.stop.message == stop.message:
                seen.notes.append("the CPU provider alone fails in the same way")
        nodes = NodeMap(self._graph, self._predicted, run.facts)
        names = run.facts.get("reasons", ()) if "fallback" in stop.message else named_nodes(stop.message)
        if named := [node for name in names for node in nodes.origins(name)]:
            seen.culprit = Culprit(tuple(dict.fromkeys(named)), "runtime")
        if job.model.compiled or stop.phase == TIMED_RUNS or not settings.search_budget:
            return
        if not named or settings.save_repro is not None:
            seen.searched = True
            trials = Trials(runner, self._progress, "finding the nodes at fault")
            found = find_culprit(self._graph, self._target, stop, self._feeds or {}, trials, named)
            if isinstance(found, str):
                seen.notes.append(found)
            else:
                seen.culprit = found

    def _make_artefacts(self, artefacts: Artefacts, run: Run) -> None:
        seen, settings = self._seen, self._settings
        if settings.save_repro is not None:
            with self._attempt("--save-repro", "saving the repro"):
                self._save_repro(artefacts, settings.save_repro)
        if settings.save_context is not None:
            with self._attempt("--save-context", "compiling the context"):
                _require(run.created, "the session could not be created")
                artefacts.save_context(settings.save_context)
        if settings.save_dlc is not None:
            with self._attempt("--save-dlc", "dumping the DLC"):
                _require(seen.outcome != "timeout", "the session timed out")
                artefacts.save_dlc(settings.save_dlc)
        if settings.profile is not None:
            with self._attempt("--profile", "profiling"):
                _require(run.ran and run.stop is None, "the session did not run")
                seen.profile, profiled = artefacts.profile(settings.profile, self._predicted)
                if settings.save_profile is not None:
                    artefacts.save_profile(settings.save_profile, profiled)

    def _save_repro(self, artefacts: Artefacts, path: str | Path) -> None:
        seen = self._seen
        search = seen.accuracy and seen.accuracy.searches.get("backend")
        if seen.culprit is not None and seen.culprit.found_by == "bisection":
            part, creates = part_of(self._graph, seen.culprit.nodes), seen.stop and seen.stop.phase != CREATE
            repro = Repro(part, feeds_for(part, self._feeds or {}, self._settings.seed) if creates else {})
        elif search and search.repro:
            repro = search.repro
        elif seen.accuracy and self._feeds:
            repro = Repro(self._graph, self._feeds)
        else:
            seen.notes.append("no repro was written, as no failing part was found")
            return
        artefacts.save_repro(path, repro.part, repro.feeds)
        # One layer's own error may be far smaller than what it leads to.
        if repro.error and repro.error / 2 < math.sqrt(2 - 2 * self._settings.min_cosine):
            seen.repro_cosine = 1 - float(f"{repro.error**2 / 8:.1g}")
        elif seen.accuracy:
            seen.repro_cosine = self._settings.min_cosine

    @contextlib.contextmanager
    def _attempt(self, flag: str, doing: str) -> Iterator[None]:
        """A step whose failure is a problem of its own, and spoils no other."""
        self._progress(doing)
        try:
            yield
        except HostError:
            raise
        except QnnlintError as error:
            self._seen.problems.append(f"{flag}: {error}")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise QnnlintError(otherwise)
