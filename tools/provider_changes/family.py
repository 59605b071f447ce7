"""A family is one thing that the provider changes, with the details that can be varied around it."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tools.provider_changes.builder import Builder, Value

BOTH = (False, True)
FLOAT = ("float32", "float16")
QUANTISED = ("uint8", "uint16")
EVERY_FORM = (*FLOAT, *QUANTISED)


class Family(NamedTuple):
    build: Callable[..., Value]
    details: Mapping[str, Sequence[Any]]

    def choices(self, count: int, seed: int) -> Iterator[dict[str, Any]]:
        """Every combination of the details, or `count` of them drawn at random if there are more."""
        combinations = list(itertools.product(*self.details.values()))
        order = list(range(len(combinations)))
        random.Random(seed).shuffle(order)
        for index in sorted(order[:count]):
            yield dict(zip(self.details, combinations[index], strict=True))

    def case(self, form: str = "float32", opset: int = 21, **details: Any) -> Builder:
        builder = Builder(form, opset)
        builder.output(self.build(builder, **details))
        return builder


FAMILIES: dict[str, Family] = {}


def vary(**details: Sequence[Any]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Declares a family. `form` and `opset` go to the builder, and the other details to the function."""

    def declare(build: Callable[..., Value]) -> Callable[..., Value]:
        FAMILIES[build.__name__] = Family(build, details)
        return build

    return declare
