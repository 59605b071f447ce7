"""A config and its stages, with what follows from them together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.bundle.chain import Chain, Link, Names, follow
from qnnlint.bundle.config import DECODER, GenaiConfig
from qnnlint.bundle.encodings import Handover, handovers
from qnnlint.bundle.keys import KeyFault, key_faults
from qnnlint.bundle.stage import Stage
from qnnlint.model.graph import Tensor

if TYPE_CHECKING:
    from qnnlint.schemas.runtime import RuntimeReport


class Slot(NamedTuple):
    """One layer's keys or values, as one stage reads and writes them."""

    stage: Stage
    past: Tensor
    present_name: str
    present: Tensor | None

    @property
    def length(self) -> int | None:
        """The number of tokens, if it is fixed."""
        return _length(self.past)

    @property
    def present_length(self) -> int | None:
        return _length(self.present)


def _length(tensor: Tensor | None) -> int | None:
    length = tensor.shape[-2] if tensor is not None and tensor.shape and len(tensor.shape) > 2 else None
    return length if isinstance(length, int) else None


@dataclass(eq=False)
class Bundle:
    config: GenaiConfig
    stages: list[Stage]
    runtime: RuntimeReport | None = None

    @property
    def shares_weights(self) -> bool:
        compiled = (each for stage in self.stages if stage.contexts for each in stage.contexts.compiled.values())
        return any(each.graph.shared_weight_bytes for each in compiled)

    @cached_property
    def key_faults(self) -> list[KeyFault]:
        return list(key_faults(self.config.document))

    @cached_property
    def names(self) -> Names:
        return Names(self.config)

    @cached_property
    def decoder(self) -> list[Stage]:
        """The stages that turn tokens into logits. Empty where GenAI drives them in a way that is not modelled."""
        own = [stage for stage in self.stages if stage.place[:2] == DECODER]
        plain = len(own) == len(self.stages) and not any(stage.session.is_genie for stage in own)
        return own if plain and all(stage.in_pipeline == self.config.is_pipeline for stage in own) else []

    def offers(self, name: str) -> bool:
        """Whether GenAI or some stage makes a tensor of this name."""
        made = any(name in map(stage.forwarded, stage.listed_outputs) for stage in self.decoder)
        return made or (self.names.is_fed(name) and any(name in stage.inputs for stage in self.decoder))

    @cached_property
    def chains(self) -> dict[str, Chain]:
        """By phase."""
        return follow(self.decoder, self.names)

    @cached_property
    def links(self) -> list[Link]:
        """Those of both phases, each once."""
        every = (link for chain in self.chains.values() for link in chain.links)
        return list({(link.source.stage, link.stage, link.tensor, link.sizes_differ): link for link in every}.values())

    @cached_property
    def cache(self) -> dict[str, list[Slot]]:
        """By the name of the past."""
        slots: dict[str, list[Slot]] = {}
        for stage in self.decoder:
            for name, past in stage.inputs.items():
                if present := self.names.present_of(name):
                    slots.setdefault(name, []).append(Slot(stage, past, present, stage.outputs.get(present)))
        return slots

    @cached_property
    def slots(self) -> list[Slot]:
        return [slot for slots in self.cache.values() for slot in slots]

    @cached_property
    def counts_tokens(self) -> bool:
        """Whether the stages learn of the cache's contents from two lengths, rather than from a mask."""
        inputs = {name for stage in self.decoder for name in stage.inputs}
        return set(self.names.lengths) <= inputs and self.names.attention_mask not in inputs

    @cached_property
    def handovers(self) -> list[Handover]:
        return list(dict.fromkeys(handovers(self)))
