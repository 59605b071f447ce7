"""Will it fit: the weights and the cache, and what each generated token costs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from qnnlint.bundle.bundle import Bundle, Slot
from qnnlint.bundle.config import DECODER
from qnnlint.bundle.stage import DECODE, PHASE_KEYS, PREFILL, Stage
from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.model.graph import Tensor
from qnnlint.qnn.context_binary.description import CompiledGraph, weight_bytes_of
from qnnlint.qnn.context_binary.graphs import EMBEDDED, file_of
from qnnlint.schemas.bundle import BundleReport, CacheFigures, ContextFigures, StageReport, TokenFigures
from qnnlint.target import MEMHANDLE_OPTION

_LOOKUPS = ("Gather", "GatherBlockQuantized")
_ROTARY_TABLES = {"GroupQueryAttention": (7, 8), "RotaryEmbedding": (1, 2, 3)}


def stage_report(stage: Stage) -> StageReport:
    return {
        "name": stage.name,
        "config": str(stage.config.path),
        "provider": stage.session.provider,
        "phases": [phase for phase in PHASE_KEYS if stage.runs_in(phase)],
    }


def summarise(bundle: Bundle) -> BundleReport:
    contexts = _contexts(bundle)
    stored = {stage: sum(tensor.nbytes or 0 for tensor in _constants(stage)) for stage in bundle.stages}
    sizes = [context["weight_bytes"] for context in contexts]
    known = all(stage.graph is not None for stage in bundle.stages) and None not in sizes
    alone = {PREFILL: 0, DECODE: 0}  # what only the stages of one phase hold
    held = [([stage], size) for stage, size in stored.items()]
    held += [([s for s in bundle.stages if s.name in each["stages"]], each["weight_bytes"] or 0) for each in contexts]
    for stages, size in held:
        phases = [phase for phase in alone if any(stage.runs_in(phase) for stage in stages)]
        if len(phases) == 1:
            alone[phases[0]] += size
    cache = _cache(bundle)
    return {
        "stages": [stage.name for stage in bundle.stages],
        "contexts": contexts,
        "weight_bytes": sum(size for _, size in held) if known else None,
        "duplicate_weight_bytes": min(alone.values()) if known else None,
        "cache": cache,
        "per_token": _per_token(bundle, cache) if known and bundle.decoder else None,
    }


def _constants(stage: Stage) -> list[Tensor]:
    read = (tensor for node in stage.graph.walk() for tensor in node.reads()) if stage.graph else ()
    return [tensor for tensor in dict.fromkeys(read) if tensor.stored]


def _contexts(bundle: Bundle) -> list[ContextFigures]:
    found: dict[object, ContextFigures] = {}
    for stage in bundle.stages:
        for context, binary in stage.contexts.binaries.items() if stage.contexts else ():
            file = file_of(context)
            new: ContextFigures = {
                "file": file,
                "stages": [],
                "graphs": len(binary.graphs),
                "weight_bytes": None if binary.damage else weight_bytes_of(binary.graphs),
            }
            stages = found.setdefault(context if file == EMBEDDED else stage.path.parent / file, new)["stages"]
            stages += [stage.name] * (stage.name not in stages)
    return list(found.values())


def _slot_bytes(bundle: Bundle, slot: Slot) -> int | None:
    """GenAI takes an open number of heads, or size of a head, from the config."""
    if slot.past.nbytes is not None:
        return slot.past.nbytes
    if slot.past.shape is None or len(slot.past.shape) != 4:
        return None
    config = bundle.config
    heads, size = (config.number(*DECODER, key) or 0 for key in ("num_key_value_heads", "head_size"))
    pairs = zip(slot.past.shape, (1, heads, config.max_length, size), strict=True)
    elements = math.prod(dim if isinstance(dim, int) else given for dim, given in pairs)
    return max(elements, 0) * DTYPE_BITS.get(slot.past.dtype, 8) // 8


def _cache(bundle: Bundle) -> CacheFigures | None:
    sizes = [_slot_bytes(bundle, slots[-1]) for slots in bundle.cache.values()]
    if not sizes or None in sizes:
        return None
    on_target = [
        slot for slot in bundle.slots if any(not slot.stage.on_cpu(node) for node in slot.stage.users(slot.past))
    ]
    asked = any(stage.target.flag(MEMHANDLE_OPTION) for stage in bundle.decoder if stage.on_qnn)
    shared = len(on_target) == len(bundle.slots) and all(slot.stage.target.is_htp for slot in on_target)
    return {
        "tokens": bundle.slots[-1].length or bundle.config.max_length,
        "bytes": sum(filter(None, sizes)),
        "on_target": bool(on_target),
        "zero_copy": shared and all(map(_stays_in_place, on_target)) if asked else None,
    }


def _stays_in_place(slot: Slot) -> bool:
    """Whether partitions alone read and write it, with no Q or DQ on the CPU before them."""
    ends = [tensor for tensor in (slot.past, slot.present) if tensor is not None]
    return not any(slot.stage.on_cpu(node) for tensor in ends for node in slot.stage.users(tensor))


def _per_token(bundle: Bundle, cache: CacheFigures | None) -> TokenFigures:
    stages = bundle.chains[DECODE].stages
    in_place = {tensor for slot in bundle.slots for tensor in (slot.past, slot.present)}
    spared = in_place if cache and cache["zero_copy"] else set()
    copied = [tensor for stage in stages for tensor in _at_partitions(stage) if tensor not in spared]
    return {
        "partitions": sum(len(stage.placement.partitions) for stage in stages if stage.placement),
        "read_bytes": sum(map(_weights_read, stages)) + (cache["bytes"] if cache else 0),
        "copied_bytes": sum(tensor.nbytes or 0 for tensor in copied),
    }


def _at_partitions(stage: Stage) -> Iterator[Tensor]:
    """Each tensor that enters or leaves a partition, once for each."""
    placement = stage.placement
    if placement is None:
        return
    graph = placement.graph
    for partition in placement.partitions:
        nodes = [node for unit in partition for node in unit.nodes]
        made = dict.fromkeys(tensor for node in nodes for tensor in node.writes())
        reads = Counter(tensor for node in nodes for tensor in node.reads())
        yield from (tensor for tensor in reads if tensor not in made and not tensor.constant)
        for tensor in made:
            if not tensor.constant and (graph.is_output(tensor) or len(graph.consumers(tensor)) > reads[tensor]):
                yield tensor


def _weights_read(stage: Stage) -> int:
    """A table that is only looked up in gives one row, which is not counted."""
    if stage.graph is None:
        return 0
    graph = stage.graph

    def is_table(tensor: Tensor) -> bool:
        return all(
            node.op_type in _LOOKUPS
            or node.inputs.index(tensor) in _ROTARY_TABLES.get(node.op_type, ())
            or (node.is_qdq and all(map(is_table, node.writes())))
            for node in graph.consumers(tensor)
            if tensor in node.inputs
        )

    by_binary: dict[str, list[CompiledGraph]] = {}
    for compiled in stage.contexts.compiled.values() if stage.contexts else ():
        by_binary.setdefault(compiled.binary, []).append(compiled.graph)
    stored = sum(tensor.nbytes or 0 for tensor in _constants(stage) if not is_table(tensor))
    return stored + sum(weight_bytes_of(graphs) or 0 for graphs in by_binary.values())
