"""Binds a session's inputs and outputs to buffers from the provider's shared allocator, as zero-copy IO requires."""

from __future__ import annotations

from typing import Any

_QUALCOMM, _HOST_ACCESSIBLE = 0x5143, 5  # the vendor and the memory type of the allocator `QnnHtpShared`


class NotBoundError(Exception):
    """No shared memory can be bound, for the reason given."""


class SharedBinding:
    """Tensors that cannot lie in shared memory (empty ones, text and sequences) stay in ordinary memory."""

    def __init__(self, session: Any, feeds: dict[str, Any], results: dict[str, Any]) -> None:
        """`results` are the outputs of an ordinary run on `feeds`, and give the outputs' shapes."""
        if any(array.dtype.kind in "OU" for array in feeds.values()):
            raise NotBoundError("ONNX Runtime cannot bind an input of text")
        self.inputs = {name: _allocate(session, array) for name, array in feeds.items() if _can_share(array)}
        self.outputs = {name: _allocate(session, array) for name, array in results.items() if _can_share(array)}
        if not self.inputs and not self.outputs:
            raise NotBoundError("no input or output is a tensor of numbers")
        self.binding = session.io_binding()
        for name, array in feeds.items():
            if name in self.inputs:
                self.inputs[name].update_inplace(array.copy(order="C"))
                self.binding.bind_ortvalue_input(name, self.inputs[name])
            else:
                self.binding.bind_cpu_input(name, array)
        for name in results:
            if name in self.outputs:
                self.binding.bind_ortvalue_output(name, self.outputs[name])
            else:
                self.binding.bind_output(name)


def _can_share(array: Any) -> bool:
    import numpy as np

    return isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.size > 0


def _allocate(session: Any, like: Any) -> Any:
    """The allocator belongs to the session, so the environment's shared allocators do not include it.

    The Python wrapper of the session cannot name host-accessible memory, but the native object under it can.
    """
    import onnxruntime as ort
    from onnxruntime.capi._pybind_state import OrtDevice

    if not hasattr(session, "create_ortvalue_from_shape_and_type"):
        raise NotBoundError(f"Python cannot reach the provider's allocator in ONNX Runtime {ort.__version__}")
    device = OrtDevice(OrtDevice.cpu(), _HOST_ACCESSIBLE, _QUALCOMM, 0)
    try:
        return ort.OrtValue(session._sess.create_ortvalue_from_shape_and_type(like.shape, like.dtype.type, device))
    except Exception as error:
        if "No session allocator" in str(error):
            raise NotBoundError("the session has no shared allocator") from error
        raise
