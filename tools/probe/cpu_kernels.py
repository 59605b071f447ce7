"""The ops, opsets and CPU kernels of the installed ONNX Runtime."""

import json
import re
from collections import Counter, defaultdict
from functools import partial
from typing import Any

import onnx

from qnnlint.ort.kernels import DEPRECATED, TABLE_PATH
from tools import oracle

_FORMAT = 2
_OPEN_ENDED = 2**31 - 1
_TYPE_NAMES = {"float": "float32", "double": "float64"}
_LONG_LIST = 5
_HIGHEST = 64


def _operands(schema: Any, parameter: str) -> str:
    sides = (("i", schema.inputs), ("o", schema.outputs))
    return "|".join(
        f"{side}{place}"
        for side, formals in sides
        for place, formal in enumerate(formals)
        if formal.typeStr == parameter
    )


def _constraints(schema: Any, kernel: Any) -> dict[str, frozenset[str]]:
    found = {}
    for parameter, types in kernel.type_constraints.items():
        names = [match[1] for text in types if (match := re.fullmatch(r"tensor\((\w+)\)", text))]
        if names and (operands := _operands(schema, parameter)):
            found[operands] = frozenset(_TYPE_NAMES.get(name, name) for name in names)
    return found


def _serves(kernel: Any, since: int) -> bool:
    first, last = kernel.version_range
    return first == since or first < since <= last < _OPEN_ENDED


def _merged(kernels: list[dict[str, frozenset[str]]]) -> list[dict[str, str]]:
    """Kernels that differ only in their first constraint become one."""
    merged: dict[Any, dict[str, frozenset[str]]] = {}
    for kernel in kernels:
        first, *rest = sorted(kernel) or [""]
        known = merged.setdefault((first, *((key, kernel[key]) for key in rest)), dict(kernel))
        if first:
            known[first] |= kernel[first]
    return [{key: ",".join(sorted(kernel[key])) for key in sorted(kernel)} for kernel in merged.values()]


def _newest(loads: Any) -> int:
    """The highest version that the runtime loads, by bisection."""
    low, high = 1, _HIGHEST
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if loads(middle) else (low, middle - 1)
    return low


def _loads(ir_version: int = 10, **opsets: int) -> bool:
    imports = ", ".join(f'"{domain}": {number}' for domain, number in {"": 13, **opsets}.items())
    text = f"<ir_version: {ir_version}, opset_import: [{imports}]> g (float[1] x) => (float[1] y) {{ y = Identity(x) }}"
    return oracle.ask(onnx.parser.parse_model(text), backend="cpu").session == "ok"


def measure() -> dict[str, Any]:
    import onnxruntime
    from onnxruntime.capi import _pybind_state as runtime

    kernels = defaultdict(list)
    for kernel in runtime.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            kernels[kernel.domain, kernel.op_name].append(kernel)
    schemas = [schema for schema in runtime.get_all_operator_schema() if schema.domain != "com.ms.internal.nhwc"]
    schemas.sort(key=lambda schema: (schema.domain, schema.name, schema.since_version))
    served = [
        _merged([_constraints(s, k) for k in kernels[s.domain, s.name] if _serves(k, s.since_version)]) for s in schemas
    ]
    lists = Counter(types for found in served for kernel in found for types in kernel.values())
    long = sorted(types for types, uses in lists.items() if uses > 2 and types.count(",") >= _LONG_LIST)
    names = {types: f"set{number}" for number, types in enumerate(long)}
    ops: dict[str, dict[str, Any]] = defaultdict(dict)
    for schema, found in zip(schemas, served, strict=True):
        lines = sorted(" ".join(f"{key}={names.get(types, types)}" for key, types in k.items()) for k in found)
        name = f"{schema.domain}::{schema.name}" if schema.domain else schema.name
        ops[name][str(schema.since_version)] = DEPRECATED if schema.deprecated else lines
    domains = sorted({schema.domain for schema in schemas})
    opsets = {domain: _newest(lambda number, key=domain: _loads(**{key: number})) for domain in domains}
    return {
        "format": _FORMAT,
        "onnxruntime": onnxruntime.__version__,
        "loads": {onnxruntime.__version__: {"ir_version": _newest(_loads), "opsets": opsets}},
        "type_sets": {name: types for types, name in names.items()},
        "ops": ops,
    }


def render(table: dict[str, Any]) -> str:
    """One line for each op, so that a new release makes a readable diff."""

    def section(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()) + "\n }"

    return "{\n" + ",\n".join(f" {json.dumps(key)}: {section(value)}" for key, value in table.items()) + "\n}\n"


def _differences(older: dict[str, Any], newest: dict[str, Any]) -> dict[str, Any]:
    """The older table's kernels where they differ, with their types spelt out, since each table names its own sets."""

    def spelt_out(table: dict[str, Any], lines: list[str] | str) -> list[str] | str:
        named = partial(re.sub, r"set\d+", lambda match: table["type_sets"][match[0]])
        return lines if lines == DEPRECATED else sorted(map(named, lines))

    found = {}
    for op, versions in newest["ops"].items():
        own = {since: spelt_out(older, lines) for since, lines in older["ops"].get(op, {}).items() if since in versions}
        found[op] = {since: lines for since, lines in own.items() if lines != spelt_out(newest, versions[since])}
    return {op: versions for op, versions in found.items() if versions}


def write(*, is_newest: bool) -> None:
    """An older runtime adds the versions that it loads, and the kernels in which it differs."""
    stored, measured = json.loads(TABLE_PATH.read_bytes()), measure()
    table = stored | (measured if is_newest else {})
    if measured["onnxruntime"] != table["onnxruntime"]:
        table[f"ops {measured['onnxruntime']}"] = _differences(measured, table)
    table["loads"] = dict(sorted((stored["loads"] | measured["loads"]).items()))
    TABLE_PATH.write_text(render(table), encoding="utf-8")
