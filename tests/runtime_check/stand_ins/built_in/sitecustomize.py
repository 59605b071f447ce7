"""Gives the real provider the interface of onnxruntime-qnn 1.22, which has no wheel for Linux."""

import sys

import onnxruntime as ort
import onnxruntime_qnn

NAME = "QNNExecutionProvider"
ort.register_execution_provider_library(NAME, onnxruntime_qnn.get_library_path())
DEVICES = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
sys.modules["onnxruntime_qnn"] = None


class InferenceSession(ort.InferenceSession):
    def __init__(self, model, options, providers, **others):
        if providers[0][0] == NAME:
            assert "backend_type" not in providers[0][1]
            options.add_provider_for_devices(DEVICES, providers[0][1] | {"dump_qnn_ep_input_graph": "0"})
        super().__init__(model, options, **others)


ort.InferenceSession, ort.__version__ = InferenceSession, "1.22.0"
ort.get_available_providers = lambda: [NAME, "CPUExecutionProvider"]
del ort.register_execution_provider_library, ort.get_ep_devices
del ort.capi.onnxruntime_inference_collection.Session.get_provider_graph_assignment_info
