"""Creates one session and runs it: the only code that imports onnxruntime. It needs that and numpy.

It may be killed or crash at any moment, so it appends each fact to the job's `events` file as soon as it is known.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import platform
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .provider import NAME, UnavailableError, find_provider, is_x86, library_name
from .shared_memory import NotBoundError, SharedBinding

LOAD, CREATE, FIRST_RUN, SAMPLES, TIMED_RUNS = "load", "create", "first-run", "samples", "timed-runs"
SIMPLIFIED, BOUND_OUTPUTS = "simplified.onnx", "outputs-bound.npz"
_MOST_OUTPUT_BYTES = 4 << 30
_RUINED = 1e4  # the most that a squared relative error counts for
_CPU = "CPUExecutionProvider"
_DUMP_OPTIONS = {
    "enable_framework_op_trace": "1",
    "framework_op_trace_dir": "../trace",
    "dump_qnn_ep_input_graph": "1",
    "dump_qnn_ep_input_graph_dir": "../trace",
}
_WARM_UP_RUNS = 3
_WARNINGS = 2  # ONNX Runtime's log severity
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


class Worker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._job = json.loads((folder / "job.json").read_text())
        self._events = (folder / "events").open("a")
        self._devices: list[Any] = []
        self._built_in = False
        self._simulated = False

    def tell(self, **facts: Any) -> None:
        print(json.dumps(facts), file=self._events, flush=True)

    def work(self) -> None:
        if "script" in self._job:
            self._run_script()
            return
        self._load()
        arrays = self._arrays() if self._job["feeds"] else None
        sessions = []  # those that share a context must outlive the last one's creation
        for job in (*self._job["earlier"], self._job):
            self._job = job
            self.tell(phase=CREATE)
            sessions.append(self._create())
        if arrays is not None:
            self._run(sessions[-1], arrays)

    def _run_script(self) -> None:
        """A job of another kind comes with its own `work` function."""
        try:
            import_module(f".{self._job['script']}", __package__).work(self._job, self.tell)
        except ModuleNotFoundError as error:
            raise UnavailableError(f"{error.name} is not installed for {sys.executable}") from error
        except ImportError as error:  # such as a library that it needs and the system lacks
            raise UnavailableError(f"the runtime cannot be loaded: {error}") from error

    def _load(self) -> None:
        try:
            import onnxruntime as ort

            ort.set_default_logger_severity(_WARNINGS)
            versions = {"onnxruntime": ort.__version__}
            if self._job["backend"]:
                provider = find_provider(self._job["provider"])
                versions |= provider.versions
                self.tell(provider=provider.kind)
                self._built_in = provider.library is None
                if not self._built_in:
                    ort.register_execution_provider_library(NAME, str(provider.library))
                self._choose_device(ort)
        except UnavailableError:
            raise
        except ModuleNotFoundError as error:
            self.tell(missing=error.name)
            raise UnavailableError(f"{error.name} is not installed for {sys.executable}") from error
        except Exception as error:
            raise UnavailableError(f"the runtime cannot be loaded: {error}") from error
        self.tell(versions=versions)

    def _choose_device(self, ort: Any) -> None:
        kind = "gpu" if self._job["backend"] == "gpu" else "npu"
        real = []
        if not self._built_in:  # a built-in provider is chosen by its name, and its backend by an option
            offered = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
            if not offered:
                raise UnavailableError(f"the QNN provider finds no {kind.upper()} on this {platform.machine()} machine")
            of_kind = [one for one in offered if one.device.type == getattr(ort.OrtHardwareDeviceType, kind.upper())]
            real = [one for one in of_kind if one.device.metadata.get("is_virtual") != "1"]
            self._devices = (real or offered)[:1]
        self._simulated = not real and kind == "npu" and is_x86()
        self.tell(device="simulator" if self._simulated else kind)

    def _arrays(self) -> list[Any]:
        import numpy as np

        with np.load(self._job["feeds"]["path"]) as stored:
            return [stored[f"arr_{position}"] for position in range(len(stored.files))]

    def _session_options(self) -> tuple[Any, list[Any] | None]:
        """With them comes the list of providers, unless the options name a device."""
        import onnxruntime as ort

        job = self._job
        chosen = job["simulator_options"] if self._simulated else job["options"]
        options = ort.SessionOptions()
        options.log_severity_level = _WARNINGS
        if not job["optimise"]:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        for name, value in chosen["attributes"].items():
            setattr(options, name, type(getattr(options, name))(value))  # an enum comes as its number
        if job["simplify"]:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath = SIMPLIFIED
        entries, provider = dict(chosen["session"]), dict(chosen["provider"])
        if job["data_folder"]:
            entries["session.model_external_initializers_file_folder_path"] = job["data_folder"]
        if job["trace"]:
            entries["session.record_ep_graph_assignment_info"] = "1"
            provider |= _DUMP_OPTIONS if job["dump"] else {}
            (self._folder / "trace").mkdir()
            if not _records_placement():
                options.enable_profiling, options.profile_file_prefix = True, "../trace/profile"
                self.tell(placement_needs_a_run=True)
        for key, value in entries.items():
            options.add_session_config_entry(key, value)
        if self._devices:
            options.add_provider_for_devices(self._devices, provider)
            return options, None
        return options, [(NAME, _with_backend_path(provider)), _CPU] if self._built_in else [_CPU]

    def _create(self) -> Any:
        import onnxruntime as ort

        # The runtime looks for external data in another folder only when it is given the model as bytes.
        model = Path(self._job["model"]).read_bytes() if self._job["data_folder"] else self._job["model"]
        options, providers = self._session_options()
        started = time.perf_counter()
        try:
            # Without enable_fallback=0 the Python wrapper answers a failure by trying again on the CPU.
            session = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
            seconds = time.perf_counter() - started
        finally:
            self._require_backend()
            self._tell_trace()
        if self._built_in:  # early releases ignore enable_fallback, and only print the error
            session.disable_fallback()
            if NAME not in session.get_providers():
                raise RuntimeError("the runtime could not create the session with QNN, and fell back to the CPU")
        self.tell(create_seconds=seconds, peak_memory=_peak_memory())
        if self._job["trace"] and _records_placement():
            with contextlib.suppress(UnicodeDecodeError):  # the runtime takes names that Python cannot read
                parts = session.get_provider_graph_assignment_info()
                taker = None if _saved_in_ort_format(options) else NAME
                self.tell(assignment=[[part.ep_name == taker, _named_nodes(part)] for part in parts])
        return session

    def _require_backend(self) -> None:
        """When the backend does not start, the session still lists QNN, and only the log says why."""
        with (self._folder / "log").open(errors="replace") as log:
            for line in log:
                _, found, reason = line.replace("\0", "").partition("QNN SetupBackend failed")  # UTF-16 on Windows
                if found:
                    raise UnavailableError(f"the QNN backend did not start: {reason.strip()}")

    def _tell_trace(self) -> None:
        """The provider's reasons, the ops that it built and the nodes that it was shown. Older releases say less."""
        folder = self._folder / "trace"
        with contextlib.suppress(OSError, ValueError, KeyError):
            trace = json.loads((folder / "qnn_op_trace.json").read_text("utf-8", errors="replace"))
            self.tell(reasons={node["node_name"]: node["reason"] for node in trace["unsupported_nodes"]})
            built = [op for graph in trace["subgraph_traces"] for op in graph["op_mappings"]]
            self.tell(
                ops={op["dst_name"]: [one["name"] for one in op["sources"] if one["type"] == "OP"] for op in built}
            )
        shown: dict[str, Any] = {}
        for path in sorted(folder.glob("*_qnn_ep_input_graph.json"), key=_pass_number):
            with contextlib.suppress(OSError, ValueError, KeyError):
                for name, node in json.loads(path.read_text("utf-8", errors="replace"))["graph"]["nodes"].items():
                    shown.setdefault(name, [node["type"], node["input_names"], node["output_names"]])
        self.tell(shown=shown)

    def _run(self, session: Any, arrays: list[Any]) -> None:
        import onnxruntime as ort

        self.tell(phase=FIRST_RUN)
        options = ort.RunOptions()
        for key, value in self._job["run_options"].items():
            options.add_run_config_entry(key, value)

        def run(feeds: dict[str, Any]) -> tuple[float, dict[str, Any]]:
            started = time.perf_counter()
            results = session.run(None, feeds, options)
            return time.perf_counter() - started, dict(zip(names, results, strict=True))

        names = [output.name for output in session.get_outputs()]
        first, feeds, results = self._run_steps(run, arrays)
        if self._job["trace"] and not _records_placement():
            self.tell(assignment=_profiled_placement(Path(session.end_profiling())))
        if self._job["runs"]:
            self.tell(phase=TIMED_RUNS)
            self.tell(**self._time(lambda: run(feeds)[0], first))
        if self._job["bind_shared"]:
            self.tell(phase=TIMED_RUNS)
            try:
                self._run_bound(session, options, SharedBinding(session, feeds, results))
            except NotBoundError as error:
                self.tell(not_bound=str(error))
            except Exception as error:  # the ordinary runs still stand
                self.tell(bound_failure=str(error))

    def _run_bound(self, session: Any, options: Any, shared: SharedBinding) -> None:
        def timed() -> float:
            started = time.perf_counter()
            session.run_with_iobinding(shared.binding, options)
            return time.perf_counter() - started

        self.tell(bound=[*shared.inputs, *shared.outputs])
        first = timed()  # it registers the buffers with the backend
        outputs = _save_outputs({name: value.numpy() for name, value in shared.outputs.items()}, BOUND_OUTPUTS)
        times = self._time(timed, first) if self._job["runs"] else {}
        self.tell(bound_outputs=outputs, bound_times={"first_run_seconds": first, **times})

    def _run_steps(
        self, run: Callable[[dict[str, Any]], tuple[float, dict[str, Any]]], arrays: list[Any]
    ) -> tuple[float, dict[str, Any], dict[str, Any]]:
        """Run each set of inputs while the next is likely to end in time. Returns the first's time and tensors."""
        series, started = self._job["feeds"], time.perf_counter()
        state: dict[str, Any] = {}
        anchor: dict[str, Any] = {}
        written = 0
        for number, step in enumerate(series["steps"]):
            if number:
                self.tell(phase=SAMPLES, step=number)
            feeds = {name: arrays[position] for name, position in (series["common"] | step).items()} | state
            seconds, results = run(feeds)
            state = {name: results[output] for output, name in series["state"].items()}
            if not series["scored"]:
                self.tell(result=_save_outputs(results, outputs_file(number)))
                written += Path(outputs_file(number)).stat().st_size
            elif not number:
                anchor = _tensors(results)
            else:
                scored, results = series["scored"].items(), _tensors(results)
                self.tell(result=sum(squared_error(anchor[name], results[name], size) for name, size in scored))
            if not number:
                first = seconds, feeds, results
                self.tell(first_run_seconds=seconds, peak_memory=_peak_memory())
            late = series["seconds"] is not None and time.perf_counter() - started + seconds > series["seconds"]
            if late or written > _MOST_OUTPUT_BYTES:
                break
        return first

    def _time(self, timed: Callable[[], float], first: float) -> dict[str, Any]:
        budget = self._job["run_seconds"]
        warm_up: list[float] = []
        while len(warm_up) < _WARM_UP_RUNS and sum(warm_up) + (warm_up or [first])[-1] <= budget / 4:
            warm_up.append(timed())
        deadline = time.perf_counter() + budget - sum(warm_up)
        runs = [timed()]
        while len(runs) < self._job["runs"] and time.perf_counter() + runs[-1] <= deadline:
            runs.append(timed())
        return {"warm_up_seconds": warm_up, "run_seconds": runs, "peak_memory": _peak_memory()}


def _with_backend_path(provider: dict[str, str]) -> dict[str, str]:
    """Every built-in release takes the backend's library, and only the later ones take `backend_type`."""
    options = dict(provider)
    if kind := options.pop("backend_type", None):
        options.setdefault("backend_path", library_name(f"Qnn{kind.title()}"))
    return options


def _records_placement() -> bool:
    """Whether a session can say which provider took each node, as it can since ONNX Runtime 1.24."""
    import onnxruntime as ort

    return hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")


def _profiled_placement(profile: Path) -> list[Any]:
    """The nodes that ran on the CPU, and the provider's partitions, whose members a profile does not name."""
    kernels = {
        event["name"].removesuffix("_kernel_time"): event["args"]
        for event in json.loads(profile.read_text("utf-8", errors="replace"), strict=False)
        if event["name"].endswith("_kernel_time")
    }
    on_cpu = [(name, kernel["op_name"]) for name, kernel in kernels.items() if kernel["provider"] != NAME]
    return [[True, []]] * (len(kernels) - len(on_cpu)) + [[False, on_cpu]]


def _saved_in_ort_format(options: Any) -> bool:
    """Such a session lists nodes as the provider's, but compiles none and runs them on the CPU."""
    if not options.optimized_model_filepath:
        return False
    with Path(options.optimized_model_filepath).open("rb") as saved:
        return saved.read(8)[4:] == b"ORTM"


def _named_nodes(part: Any) -> list[tuple[str, str]]:
    return [(node.name, node.op_type) for node in part.get_nodes()]


def _pass_number(dump: Path) -> int:
    number = dump.name.removesuffix("_qnn_ep_input_graph.json").rpartition(".")[2]
    return int(number) if number.isdigit() else 0


def outputs_file(step: int) -> str:
    return f"outputs-{step}.npz"


def squared_error(expected: Any, actual: Any, energy: float) -> float:
    """The sum of squared differences, or for labels the number that differ, over `energy`."""
    import numpy as np

    if expected.shape != actual.shape:
        return _RUINED
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(expected != actual) / energy)
    finite = np.isfinite(expected)
    error = float(np.square(actual[finite].astype(float) - expected[finite]).sum() / energy)
    return error if error < _RUINED else _RUINED


def _tensors(results: dict[str, Any]) -> dict[str, Any]:
    """Tensors, and the tensors in sequences."""
    import numpy as np

    arrays = {}
    for name, result in results.items():
        items = {f"{name}[{n}]": item for n, item in enumerate(result)} if isinstance(result, list) else {name: result}
        arrays.update({key: item for key, item in items.items() if isinstance(item, np.ndarray)})
    return arrays


def _save_outputs(results: dict[str, Any], file: str) -> list[str]:
    """They are stored by position, since a name may be anything."""
    import numpy as np

    arrays = _tensors(results)
    np.savez(file, *(array.astype(str) if array.dtype == object else array for array in arrays.values()))
    return list(arrays)


def _peak_memory() -> int:
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, on a 64-bit system
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _leave_no_trace() -> None:
    """No core file after a crash, and no life after the supervisor's."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def main() -> None:
    folder = Path(sys.argv[1])
    _leave_no_trace()
    os.chdir(folder / "work")
    worker = Worker(folder)
    try:
        worker.work()
        worker.tell(outcome="ok")
    except UnavailableError as error:
        worker.tell(outcome="unavailable", message=str(error))
    except Exception as error:
        worker.tell(outcome="failed", message=str(error) or type(error).__name__)
    os._exit(0)  # skips the runtime's slow teardown
