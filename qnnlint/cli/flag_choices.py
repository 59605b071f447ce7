"""The flags, as the last layer of choices."""

import argparse
from collections.abc import Callable, Collection
from typing import TypeVar

from qnnlint.config import values
from qnnlint.config.choices import Choices
from qnnlint.errors import UsageError

T = TypeVar("T")


def choices_from(args: argparse.Namespace, known_rules: Collection[str]) -> Choices:
    ranges = (text.rpartition("=") for text in args.input_range or ())
    return Choices(
        targets=_listed(args.target),
        socs=_listed(args.soc),
        runtime_version=args.runtime_version,
        options_from=args.options_from,
        ep_options=dict(pairs(args.ep_option, "--ep-option", "KEY=VALUE")),
        session_options=dict(pairs(args.session_option, "--session-option", "KEY=VALUE")),
        run_options=dict(pairs(args.run_option, "--run-option", "KEY=VALUE")),
        memhandle=args.memhandle,
        dims=_by_name(args.dim, "--dim", "NAME=N", values.dim_size),
        shapes=_by_name(args.shape, "--shape", "INPUT=1,3,48,320", values.shape),
        consts=_by_name(args.const, "--const", "INPUT=VALUE", values.constant),
        cut_at=args.cut_at and tuple(args.cut_at),
        select=None if args.select is None else _selection(args.select, known_rules),
        extend_select=values.rule_ids(args.extend_select or (), known_rules),
        skip=values.rules_or_causes(args.ignore or (), known_rules),
        fail_on=args.fail_on,
        input_ranges={name or "*": values.value_range(bounds) for name, _, bounds in ranges},
        scan_weights=args.scan_weights,
        baseline=args.baseline,
        max_partitions=values.whole_number(args.max_partitions, "--max-partitions") if args.max_partitions else None,
        max_memory=values.byte_count(args.max_memory) if args.max_memory else None,
        estimate=args.estimate,
        latency_budget=None if args.latency_budget is None else values.milliseconds(str(args.latency_budget)),
        max_latency_growth=_growth(args),
        min_compute_share=values.share(args.min_compute_share) if args.min_compute_share else None,
    )


def _growth(args: argparse.Namespace) -> float | None:
    if args.max_latency_growth is None:
        return None
    if not args.estimate or args.compare is None:
        raise UsageError("--max-latency-growth needs --estimate and --compare")
    return values.growth(args.max_latency_growth)


def pairs(texts: list[str] | None, flag: str, form: str) -> list[tuple[str, str]]:
    split = [text.partition("=") for text in texts or ()]
    for key, equals, value in split:
        if not key or not equals:
            raise UsageError(f"{flag} takes {form}, not '{key}{equals}{value}'")
    return [(key, value) for key, _, value in split]


def _selection(texts: list[str], known_rules: Collection[str]) -> tuple[str, ...]:
    rules = values.rule_ids(texts, known_rules)
    if not rules:  # an unset shell variable must not turn every check off
        raise UsageError("--select needs at least one rule")
    return rules


def _by_name(texts: list[str] | None, flag: str, form: str, parse: Callable[[str, str], T]) -> dict[str, T]:
    """A name from a model may itself hold an equals sign."""
    parsed = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name:
            raise UsageError(f"{flag} takes {form}, not '{text}'")
        parsed[name] = parse(name, value)
    return parsed


def _listed(texts: list[str] | None) -> tuple[str, ...] | None:
    return None if texts is None else tuple(item for text in texts for item in text.split(","))
