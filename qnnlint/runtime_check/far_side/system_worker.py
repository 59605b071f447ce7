"""Asks QNN's system library for the graphs in a context binary, through its public C API, inside the worker."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable
from ctypes import POINTER, Structure, byref, c_char_p, c_float, c_int32, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from .provider import find_provider, library_name

_VERSION = 3  # of the structures below; a tensor's first fields are the same in its versions 1 and 2


class _Interface(Structure):
    _fields_ = (
        ("backend", c_uint32),
        ("name", c_char_p),
        ("version", c_uint32 * 3),
        ("create", ctypes.CFUNCTYPE(c_uint64, c_void_p)),
        ("describe", ctypes.CFUNCTYPE(c_uint64, c_void_p, c_void_p, c_uint64, c_void_p, c_void_p)),
    )


class _Tensor(Structure):
    _fields_ = (
        ("version", c_uint64),
        ("id", c_uint32),
        ("name", c_char_p),
        ("kind_and_format", c_uint32 * 2),
        ("dtype", c_uint32 * 2),  # with its padding
        ("definition", c_uint32),
        ("encoding", c_uint32),
        ("scale", c_float),
        ("offset", c_int32),
        ("other_encodings", c_uint64 * 3),
        ("rank", c_uint32),
        ("dims", POINTER(c_uint32)),
        ("rest", c_uint64 * 6),
    )


class _Graph(Structure):
    _fields_ = (
        ("version", c_uint32),
        ("name", c_char_p),
        ("input_count", c_uint32),
        ("inputs", POINTER(_Tensor)),
        ("output_count", c_uint32),
        ("outputs", POINTER(_Tensor)),
        ("rest", c_uint64 * 5),
    )


class _Binary(Structure):
    _fields_ = (
        ("version", c_uint32),
        ("backend_build_and_versions", c_uint64 * 9),
        ("tensor_count", c_uint32),
        ("tensors", c_void_p),
        ("graph_count", c_uint32),
        ("graphs", POINTER(_Graph)),
    )


def work(job: dict[str, Any], tell: Callable[..., None]) -> None:
    library = ctypes.CDLL(str(find_provider(job["provider"]).beside(library_name("QnnSystem"))))
    interfaces, count = POINTER(POINTER(_Interface))(), c_uint32()
    library.QnnSystemInterface_getProviders(byref(interfaces), byref(count))
    interface = interfaces[0].contents
    handle, binary, size = c_void_p(), POINTER(_Binary)(), c_uint64()
    with Path(job["binary"]).open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    start = byref(ctypes.c_char.from_buffer(content))
    if interface.create(byref(handle)) or interface.describe(handle, start, len(content), byref(binary), byref(size)):
        raise ValueError("the system library refuses the binary")
    graphs = binary.contents.graphs[: binary.contents.graph_count] if binary.contents.version == _VERSION else []
    if not graphs or any(graph.version != _VERSION for graph in graphs):
        raise ValueError("the system library describes it in another version of its structures")
    tell(
        graphs=[
            [
                graph.name.decode(),
                _ports(graph.inputs[: graph.input_count]),
                _ports(graph.outputs[: graph.output_count]),
            ]
            for graph in graphs
        ]
    )


def _ports(tensors: list[Any]) -> list[list[Any]]:
    return [
        [
            each.name.decode(),
            each.dims[: each.rank],
            each.dtype[0],
            each.definition,
            each.encoding,
            each.scale,
            each.offset,
        ]
        for each in tensors
    ]
