"""Stands in for what this machine cannot provide: an NPU device, and a compiler that hangs on Tanh."""

import enum
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

__version__ = "0"
RECORDS = Path(os.environ["FAKE_RUNTIME_RECORDS"])
OrtHardwareDeviceType = enum.Enum("OrtHardwareDeviceType", "CPU GPU NPU")
GraphOptimizationLevel = enum.Enum("GraphOptimizationLevel", "ORT_DISABLE_ALL")
RunOptions = object
_STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(120)"


def set_default_logger_severity(level):
    pass


def register_execution_provider_library(name, path):
    pass


def get_ep_devices():
    return [
        SimpleNamespace(ep_name="QNNExecutionProvider", device=SimpleNamespace(type=kind, metadata={}))
        for kind in OrtHardwareDeviceType
    ]


class SessionOptions:
    def __init__(self):
        self.entries = {}
        self.optimized_model_filepath = ""

    def add_session_config_entry(self, key, value):
        self.entries[key] = value

    def add_provider_for_devices(self, devices, options):
        record = {"devices": [one.device.type.name for one in devices], "provider": options, "session": self.entries}
        (RECORDS / "options.json").write_text(json.dumps(record))


class InferenceSession:
    def __init__(self, model, options, **_):
        print("native noise", flush=True)
        if b"Tanh" in (model if isinstance(model, bytes) else Path(model).read_bytes()):
            _hang()

    def get_provider_graph_assignment_info(self):
        node = SimpleNamespace(name="relu", op_type="Relu")
        return [SimpleNamespace(ep_name="QNNExecutionProvider", get_nodes=lambda: [node])]

    def get_outputs(self):
        return [SimpleNamespace(name="y")]

    def run(self, names, feeds, options):
        time.sleep(0.002)
        return [feeds["x"]]


def _hang():
    """Ignores SIGTERM, as do its two children, one of which leaves the process group."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    children = [subprocess.Popen([sys.executable, "-c", _STUBBORN], start_new_session=new) for new in (False, True)]
    Path("litter").touch()
    (RECORDS / "draft").write_text(json.dumps([os.getppid(), os.getpid(), *(child.pid for child in children)]))
    (RECORDS / "draft").replace(RECORDS / "pids.json")
    time.sleep(float(os.environ.get("FAKE_RUNTIME_SECONDS", 120)))
