"""Follows the tensors from stage to stage as GenAI passes them on, for a prompt and for a single token."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qnnlint.bundle.config import DECODER, GenaiConfig
from qnnlint.bundle.stage import DECODE, PREFILL, Stage
from qnnlint.model.graph import Dim, Shape, Tensor

_TOKENS = "\0tokens"  # the dimension that counts the tokens of one run
_DEFAULT_NAMES = {
    "past_key_names": "past_key_values.%d.key",
    "past_value_names": "past_key_values.%d.value",
    "present_key_names": "present.%d.key",
    "present_value_names": "present.%d.value",
}
_CACHES = (
    ("past_key_names", "present_key_names"),
    ("past_value_names", "present_value_names"),
    ("past_names", "present_names"),
)


class Names:
    """The tensors that GenAI creates itself, under the names that the config gives them."""

    def __init__(self, config: GenaiConfig) -> None:
        self._config = config
        self.input_ids = self._of("inputs", "input_ids")
        self.attention_mask = self._of("inputs", "attention_mask")
        self.position_ids = self._of("inputs", "position_ids")
        self.lengths = self._of("inputs", "past_sequence_length"), self._of("inputs", "total_sequence_length")
        self.logits = self._of("outputs", "logits")
        templates = [(self._of("inputs", past), self._of("outputs", present)) for past, present in _CACHES]
        self._caches = [(_pattern(past), present) for past, present in templates if "%d" in past]
        given = config.get(*DECODER, "inputs")
        named = [name for name in given.values() if isinstance(name, str)] if isinstance(given, dict) else []
        # A hybrid model's other states share the prefix of its keys.
        prefixes = [re.escape(past.partition("%d")[0]) + r"\d+\.\w*state" for past, _ in templates if "%d" in past]
        usual = [
            self.input_ids,
            self.attention_mask,
            self.position_ids,
            *self.lengths,
            *(past for past, _ in templates),
        ]
        self._fed = re.compile("|".join([*(_pattern(name).pattern for name in (*usual, *named)), *prefixes]))

    def _of(self, side: str, key: str) -> str:
        return self._config.text(*DECODER, side, key, default=_DEFAULT_NAMES.get(key, key))

    def present_of(self, past: str) -> str | None:
        """The output that continues an input, if that is part of the cache."""
        for pattern, present in self._caches:
            if layer := pattern.fullmatch(past):
                return present.replace("%d", layer[1], 1)
        return None

    def is_fed(self, name: str) -> bool:
        return self._fed.fullmatch(name) is not None


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(r"([0-9]+)".join(map(re.escape, template.split("%d", 1))))


class Given(NamedTuple):
    """An output that waits for a later stage."""

    stage: Stage
    tensor: Tensor | None  # None if the stage's model lacks it or cannot be read
    shape: Shape | None  # with the sizes that follow from the stage's inputs


class Link(NamedTuple):
    source: Given
    stage: Stage
    tensor: Tensor

    @property
    def sizes_differ(self) -> bool:
        given, taken = self.source.shape, self.tensor.shape
        if given is None or taken is None:
            return False
        pairs = zip(given, taken, strict=False)
        return len(given) != len(taken) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


@dataclass
class Chain:
    """What happens in one phase."""

    stages: list[Stage]
    links: list[Link] = field(default_factory=list)
    unfed: list[tuple[Stage, str]] = field(default_factory=list)  # listed inputs that nothing has produced
    tokens: dict[Stage, int] = field(default_factory=dict)  # the stages that take a fixed number of tokens
    left: dict[str, Given] = field(default_factory=dict)


def follow(stages: Sequence[Stage], names: Names) -> dict[str, Chain]:
    prefill = _follow([stage for stage in stages if stage.runs_in(PREFILL)], names, {})
    # GenAI drops what a stage for prompts has left, unless it was forwarded under another name.
    kept = {
        name: given._replace(shape=None)
        for name, given in prefill.left.items()
        if name not in given.stage.listed_outputs
    }
    return {PREFILL: prefill, DECODE: _follow([stage for stage in stages if stage.runs_in(DECODE)], names, kept)}


def _follow(stages: list[Stage], names: Names, left: dict[str, Given]) -> Chain:
    chain = Chain(stages, left=left)
    for stage in stages:
        sizes: dict[Dim, Dim] = {}
        for name in stage.listed_inputs:
            tensor = stage.inputs.get(name)
            if tensor is None:
                continue
            if name in left:
                chain.links.append(Link(left[name], stage, tensor))
                _bind(left[name].shape, tensor, sizes, chain, stage)
            elif name == names.input_ids:
                _bind((None, _TOKENS), tensor, sizes, chain, stage)
            elif not names.is_fed(name):
                chain.unfed.append((stage, name))
        for name in stage.listed_outputs:
            output = stage.outputs.get(name)
            declared = None if output is None else output.shape
            shape = (
                None if declared is None else tuple(_resolved(dim, sizes, chain.tokens.get(stage)) for dim in declared)
            )
            if not names.is_fed(name):
                left[stage.forwarded(name)] = Given(stage, output, shape)
    return chain


def _resolved(dim: Dim, sizes: dict[Dim, Dim], tokens: int | None) -> Dim:
    size = sizes.get(dim, dim)
    return tokens if size == _TOKENS and tokens is not None else size


def _bind(given: Shape | None, tensor: Tensor, sizes: dict[Dim, Dim], chain: Chain, stage: Stage) -> None:
    if given is None or tensor.shape is None or len(given) != len(tensor.shape):
        return
    for size, dim in zip(given, tensor.shape, strict=True):
        if isinstance(dim, str) and size is not None:
            sizes.setdefault(dim, size)
        elif isinstance(dim, int) and size == _TOKENS:
            chain.tokens.setdefault(stage, dim)
