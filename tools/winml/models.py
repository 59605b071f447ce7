"""Rebuilds the model behind a result.

A result records no shapes. The wheel also holds the generators that made the cases, so they are run again, and each
case is matched to its result by the conditions that the wheel's own code derives from it.
"""

import contextlib
import io
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import onnx

from tools.winml.results import Result, Sheet

_PACKAGE = "winml.modelkit"
_UNMATCHABLE = ("ConstantOfShape",)  # the wheel's code raises on its own cases
_IR_VERSION = 11  # what their onnx 1.18 writes


class Case(NamedTuple):
    result: Result
    model: onnx.ModelProto
    feeds: dict[str, Any]


@cache
def _their_code(wheel: Path) -> tuple[ModuleType, ModuleType]:
    """The packages' own `__init__` files are skipped, since they import torch and Windows' libraries."""
    inner = ("analyze", "analyze.runtime_checker", "analyze.utils", "onnx", "pattern", "utils")
    for name in ("winml", _PACKAGE, *(f"{_PACKAGE}.{each}" for each in inner)):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(wheel.joinpath(*name.split(".")))]
    for module in ("domains", "dtypes"):
        names = vars(import_module(f"{_PACKAGE}.onnx.{module}"))
        vars(sys.modules[f"{_PACKAGE}.onnx"]).update({name: names[name] for name in names if name[0] != "_"})
    sys.modules[f"{_PACKAGE}.pattern.base"] = SimpleNamespace(get_pattern_input_generator=None)  # for patterns only
    rows = import_module(f"{_PACKAGE}.analyze.runtime_checker.result_processor")
    return import_module(f"{_PACKAGE}.pattern.op_input_gen"), rows


def rebuild(wheel: Path, results: Iterable[Result]) -> Iterator[Case]:
    """A result that no generated case matches is left out."""
    by_sheet = defaultdict(list)
    for result in results:
        by_sheet[result.sheet].append(result)
    for sheet, wanted in by_sheet.items():
        if sheet.op_type in _UNMATCHABLE:
            continue
        with contextlib.redirect_stdout(io.StringIO()):
            found = list(_rebuild_sheet(wheel, sheet, wanted))
        yield from found


def _rebuild_sheet(wheel: Path, sheet: Sheet, results: Sequence[Result]) -> Iterator[Case]:
    generators, rows = _their_code(wheel)
    quantiser = generators.QDQGenerator(1, rows.ONNXDomain.COM_MICROSOFT) if sheet.quantised else None
    schema = rows.ONNXDomain.from_str(sheet.domain or "ai.onnx").get_op_schema(sheet.op_type, sheet.opset)
    generator = generators.get_runtime_checker_op(sheet.op_type, sheet.domain)(schema, qdq_generator=quantiser)
    create = generator._create_model
    generator._create_model = partial(partial, create)  # put off until the case is known to be wanted
    _keep_wanted_types(generator, results)
    kinds, attributes = _operand_kinds(generator)
    columns = list(results[0].conditions)
    wanted = {tuple(result.conditions.values()): result for result in results}
    for arguments, tags in generator.iter():
        if not _may_match(tags, wanted.values()):
            continue
        for build, case in generator.iter_const_and_dynamic_models(arguments, tags):
            dummies = generator.replace_float_with_dummy_in_query
            row = rows.item_to_row(case, kinds, attributes, dummies, use_qdq=sheet.quantised)
            with contextlib.suppress(NotImplementedError):
                row = generator.derive_properties(row)
            if result := wanted.pop(tuple(_as_stored(row.get(name)) for name in columns), None):
                model = build()
                model.ir_version = _IR_VERSION
                values = generator.create_input_dict(arguments, qdq_types=case.get("qdq_types"))
                yield Case(result, model, {each.name: values[each.name] for each in model.graph.input})
        if not wanted:
            return


def _keep_wanted_types(generator: Any, results: Sequence[Result]) -> None:
    for variable, types in generator.type_var_dtypes_to_test.items():
        names = {result.conditions.get(variable) for result in results}
        types[:] = [each for each in types if each.annotation in names or None in names]


def _operand_kinds(generator: Any) -> tuple[dict[str, str], set[str]]:
    """Whether each input is given by its shape or its value, and the names of the attributes that any case sets."""
    kinds, attributes = {}, set(generator.get_finite_attribute_sets())
    for combination in generator.get_input_and_infinite_attribute_combinations():
        attributes.update(combination)
        for name, constraint in combination.items():
            if generator._is_input_key(name) and constraint is not None:
                kinds.setdefault(name, constraint.to_dict()["type"])
    return kinds, attributes.intersection(generator.op_attribute_names)


def _may_match(tags: dict[str, Any], results: Iterable[Result]) -> bool:
    """A quick test of types and plain attributes, which spares most cases the full comparison."""
    known = dict(tags["type_vars"])
    known.update({f"attr_{name}": value for name, value in tags["attrs"].items() if isinstance(value, int | str)})
    known.update({f"{name}_is_none": constraint is None for name, constraint in tags["input_constraints"].items()})
    conditions = [result.conditions for result in results]
    items = {(name, value) for name, value in known.items() if name in conditions[0]}
    return any(items <= each.items() for each in conditions)


def _as_stored(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_as_stored, value))
    value = value.item() if hasattr(value, "item") else value
    return repr(value) if isinstance(value, float) else value
