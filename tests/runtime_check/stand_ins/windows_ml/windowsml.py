"""Stands in for Windows ML's catalogue, and offers the real provider's library in the state that a test chooses."""

import enum
import os
from types import SimpleNamespace

import onnxruntime_qnn

EpReadyState = enum.IntEnum("EpReadyState", "Ready NotReady NotPresent", start=0)


class ExecutionProvider:
    name, version, library_path = "QNNExecutionProvider", "2.2420.43.0", ""
    ready_state = EpReadyState[os.environ["WINDOWS_ML_STATE"]]

    def ensure_ready(self):
        assert self.ready_state != EpReadyState.NotPresent, "this would download it"
        self.library_path = onnxruntime_qnn.get_library_path()


class EpCatalog:
    def find_all_providers(self):
        return [SimpleNamespace(name="OpenVINOExecutionProvider"), ExecutionProvider()]
