"""Runs models on the CPU provider and on the HTP simulator, in one long-lived child.

`tools.oracle` starts the backend afresh for each run. Keeping it up makes a run five times cheaper, which a sweep of
thousands needs. A child that crashes or hangs is replaced.
"""

import multiprocessing
import os
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import onnx

from tools.oracle import QDQ

_PROVIDER = "QNNExecutionProvider"
_SECONDS = 60


class Run(NamedTuple):
    outputs: list[Any] | None = None
    phase: str = ""  # where it went wrong: create, fallback or run
    error: str = ""


class Simulator:
    def __init__(self, seconds: float = _SECONDS) -> None:
        self._seconds = seconds
        self._child: tuple[Any, Connection] | None = None
        self._soc = 0

    def cpu(self, model: onnx.ModelProto, feeds: Mapping[str, Any]) -> Run:
        return self._ask(model, feeds, None)

    def htp(self, model: onnx.ModelProto, feeds: Mapping[str, Any], soc: int = 60, **options: str) -> Run:
        """Has outputs only if the model runs wholly on HTP, Q and DQ aside."""
        if self._soc not in (0, soc):  # the backend keeps the chip that it was started for
            self.close()
        self._soc = soc
        return self._ask(model, feeds, {"backend_type": "htp", "soc_model": str(soc), **options})

    def close(self) -> None:
        if self._child is not None:
            self._child[0].kill()
            self._child[0].join()
            self._child = None

    def _ask(self, model: onnx.ModelProto, feeds: Mapping[str, Any], options: dict[str, str] | None) -> Run:
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._child = context.Process(target=_serve, args=(theirs,), daemon=True), ours
            self._child[0].start()
            theirs.close()
        pipe, phase = self._child[1], "create"
        try:
            pipe.send((model.SerializeToString(), dict(feeds), options))
            while pipe.poll(self._seconds):
                if (reply := pipe.recv()) is not None:
                    return Run(*reply)
                phase = "run"
        except (EOFError, OSError):
            pass
        self.close()
        return Run(phase=phase, error="crashed or hung")


def _serve(pipe: Connection) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    import onnxruntime as ort
    import onnxruntime_qnn

    ort.register_execution_provider_library(_PROVIDER, onnxruntime_qnn.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == _PROVIDER]
    first = None  # one open session keeps the backend up
    latest: dict[bool, tuple[object, Any]] = {}  # on either provider, so that further inputs need no compilation
    while True:
        model, feeds, ep_options = pipe.recv()
        on_htp, phase = ep_options is not None, "create"
        try:
            if latest.get(on_htp, (None,))[0] != (model, ep_options):
                latest[on_htp] = (model, ep_options), _session(model, devices, ep_options)
            session = latest[on_htp][1]
            if on_htp and not _wholly_on_htp(session):
                pipe.send((None, "fallback"))
                continue
            first, phase = first or (on_htp and session), "run"
            pipe.send(None)  # the session stands, should the run crash
            pipe.send((session.run(None, feeds),))
        except Exception as error:
            pipe.send((None, phase, str(error)))


def _session(model: bytes, devices: list[Any], ep_options: dict[str, str] | None) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if ep_options is None:  # as written: fused integer kernels would add errors of their own
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    else:
        options.add_provider_for_devices(devices, ep_options)
    return ort.InferenceSession(model, options, enable_fallback=0)


def _wholly_on_htp(session: Any) -> bool:
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [node for part in parts if part.ep_name != _PROVIDER for node in part.get_nodes()]
    return any(part.ep_name == _PROVIDER for part in parts) and all(node.op_type in QDQ for node in on_cpu)
