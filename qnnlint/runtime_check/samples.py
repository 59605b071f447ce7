"""The sets of inputs that a model is run on: the user's, completed or replaced by generated ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.input_files import Given, read_samples, symbolic_sizes
from qnnlint.runtime_check.inputs import generate_input
from qnnlint.runtime_check.observations import AWKWARD, GENERATED
from qnnlint.wording import byte_size, count, did_you_mean, listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph
    from qnnlint.runtime_check.settings import RuntimeSettings

_MOST_BYTES = 1 << 30
_GENERATED_STEPS = 8  # of a stream
_FP16_MAX = 65504


class CannotGenerateError(QnnlintError):
    """An input that the user did not give is of a kind that cannot be made up."""


class Sample(NamedTuple):
    name: str
    feeds: dict[str, Array]


@dataclass
class SampleSet:
    samples: list[Sample] = field(default_factory=list)
    state: Mapping[str, str] = field(default_factory=dict)  # outputs, each with the input that it feeds next
    sources: dict[str, str] = field(default_factory=dict)  # where each input's values came from
    notes: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[dict[str, Array]]:
        return [sample.feeds for sample in self.samples]

    def is_awkward(self, step: int | None) -> bool:
        return step is not None and self.samples[step].name == AWKWARD

    def step_after(self, number: int, results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        """A sample's inputs, with the state that the step before it left in `results`."""
        before = results[number - 1] if number and self.state else {}
        return self.samples[number].feeds | {name: before[output] for output, name in self.state.items() if before}


def gather_samples(graph: Graph, settings: RuntimeSettings, *, least: int = 1, awkward: bool = True) -> SampleSet:
    """Read `--inputs`, and generate the inputs that it does not give, for at least `least` samples.

    If it gives none at all, a sample with `awkward` values follows.
    """
    _check_state(graph, settings.state)
    found = SampleSet(state=dict(settings.state))
    given: list[Given] = []
    held = 0
    for sample in read_samples(graph, settings.inputs):
        if held > _MOST_BYTES:
            found.notes.append(
                f"--inputs was read only as far as {byte_size(_MOST_BYTES)}: {count(len(given), 'sample')}"
            )
            break
        if given:
            _require_same_inputs(given[0], sample, settings.state)
        given.append(sample)
        held += sum(array.nbytes for array in sample.feeds.values())
    wanted = max(least, _GENERATED_STEPS if settings.state else 1)
    if not given:
        given = [Given(GENERATED if wanted == 1 else f"{GENERATED} {n + 1}", {}, {}) for n in range(wanted)]
    elif len(given) == 1 and len(given[0].feeds) < len(graph.inputs):
        given *= least
    found.sources = {x.name: given[0].sources.get(x.name, GENERATED) for x in graph.inputs}
    found.sources |= {name: "zeros" for name in settings.state.values() if name not in given[0].feeds}
    for number, sample in enumerate(given):
        sizes = symbolic_sizes(graph, sample.feeds)
        fixed = set(sizes)
        feeds = _completed(graph, sample.feeds, settings, settings.seed + number, sizes)
        found.samples.append(Sample(sample.name, feeds))
        if not number and (chosen := [f"{name}={size}" for name, size in sizes.items() if name not in fixed]):
            found.notes.append(f"the inputs were generated with {listing(chosen)}")
    if awkward and not (settings.inputs or settings.state):
        feeds = _completed(graph, {}, settings, settings.seed, {}, awkward=True)
        if any(not np.array_equal(feeds[name], values) for name, values in found.samples[0].feeds.items()):
            found.samples.append(Sample(AWKWARD, {name: _as_fp16_holds(values) for name, values in feeds.items()}))
    return found


def _completed(
    graph: Graph,
    given: Mapping[str, Array],
    settings: RuntimeSettings,
    seed: int,
    sizes: dict[str, int],
    *,
    awkward: bool = False,
) -> dict[str, Array]:
    feeds = {}
    for x in graph.inputs:
        if x.name in given:
            feeds[x.name] = given[x.name]
            continue
        try:
            values = generate_input(graph, x, seed, settings.input_ranges, sizes, awkward=awkward)
        except QnnlintError as error:
            raise CannotGenerateError(str(error)) from error
        feeds[x.name] = np.zeros_like(values) if x.name in settings.state.values() else values
    return feeds


def _as_fp16_holds(values: Array) -> Array:
    """The CPU provider then sees the zeros that the target does, and `x > 0` is no fault of the target's."""
    fits = values.dtype.kind == "f" and np.abs(values).max(initial=0) <= _FP16_MAX
    return values.astype(np.float16).astype(values.dtype) if fits else values


def _require_same_inputs(first: Given, other: Given, state: Mapping[str, str]) -> None:
    if odd := sorted((first.feeds.keys() ^ other.feeds.keys()) - set(state.values())):
        raise QnnlintError(f"--inputs {other.name}: only one of it and {first.name} gives the input '{odd[0]}'")


def _check_state(graph: Graph, state: Mapping[str, str]) -> None:
    outputs, inputs = ({x.name: x for x in side} for side in (graph.outputs, graph.inputs))
    for output, name in state.items():
        flag = f"--state {output}={name}"
        for kind, wanted, known in (("output", output, outputs), ("input", name, inputs)):
            if wanted not in known:
                hint = (
                    "; the output comes first" if output in inputs and name in outputs else did_you_mean(wanted, known)
                )
                raise QnnlintError(f"{flag}: the model has no {kind} '{wanted}' (it has {listing(known)}){hint}")
        source, sink = outputs[output], inputs[name]
        shapes = {source.static_shape, sink.static_shape} - {None}
        if source.dtype not in ("", sink.dtype) or len(shapes) > 1:
            raise QnnlintError(f"{flag}: the output is {source.describe()}, and the input is {sink.describe()}")
