"""Which of the user's sizes gives an op one that it cannot take, and what is known of those that would fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from qnnlint.model.graph import Node
from qnnlint.placement.sizes import misfits
from qnnlint.rules.rule import CommonCause, Context, Diagnostic, Wording
from qnnlint.rules.shared.axes import roles
from qnnlint.rules.shared.commands import command, size_flags
from qnnlint.rules.shared.open_sizes import bounds_of, stated_for_dims, with_placeholders
from qnnlint.rules.shared.size_trials import Bounds, OutOfTrialsError, Trials, faults_of
from qnnlint.shell import command_line, flag_words
from qnnlint.wording import listing

FIXED_IN_THE_FILE = "the size is fixed in the file: export the model again, with an input size that this op can take"
_MOST_DIMS = 8  # each costs up to three readings of the model
_MOST_DETAILS = 2


class SizeAdvice(NamedTuple):
    flags: str  # `--dim width=20`
    help: str


def with_size_advice(ctx: Context, said: Diagnostic) -> Diagnostic:
    """Blames a fault on the user's own size, if it comes from one. The faults of the same flags make one finding."""
    advice = ctx.shared(size_advice).get(said.nodes[0])
    if advice is None:
        return said
    message = said.message.replace(f"the {said.nodes[0].op_type} is not valid ONNX", "it cannot take these sizes")
    return replace(said, message=message, help=advice.help, common_cause=CommonCause(advice, _first, everywhere=True))


def _first(said: Sequence[Diagnostic]) -> Wording:
    others = dict.fromkeys(each.message for each in said if each.message != said[0].message)
    return Wording(said[0].message, said[0].help, [f"also, {message}" for message in others][:_MOST_DETAILS])


def size_advice(ctx: Context) -> dict[Node, SizeAdvice]:
    """For each node whose fault comes from a size or a constant that the user gave."""
    given = ctx.graph.info.assumed.dims
    faults = faults_of(ctx.graph) if any(ctx.graph.info.assumed) else {}
    causes: dict[Node, list[str]] = {node: [] for node in faults}
    for name in list(given)[: _MOST_DIMS if faults else 0]:
        for size in (given[name] + 1, 4 * given[name] + 8, given[name] // 4 or 2):
            for node in _altered(ctx, [node for node in faults if name not in causes[node]], {name: size}):
                causes[node].append(name)
    blamed = list(dict.fromkeys(name for names in causes.values() for name in names))
    remedy, needed = _remedy(ctx, blamed, [node.name for node in faults if not causes[node]]) if blamed else ("", [])
    advice = {}
    for node, names in causes.items():
        names = [name for name in names if name in needed] or names
        if flags := size_flags(ctx, given, only=names) or _constants_behind(ctx, node):
            said = listing(command_line(*words) for words in flags)
            advice[node] = SizeAdvice(said, f"the size comes from {said}; {remedy if names else 'give another value'}")
    return advice


def _altered(ctx: Context, nodes: Sequence[Node], sizes: Mapping[str, int]) -> list[Node]:
    """The nodes whose fault these sizes change or end, and do not just hide behind a new one."""
    if not nodes:
        return []
    other = ctx.graph_with(sizes)
    before, after = (
        {node.name: set(complaint.split("; ")) for node, complaint in faults_of(each).items()}
        for each in (ctx.graph, other)
    )
    first_new = min((node.index for node in misfits(other) if node.name not in before), default=None)
    return [
        node
        for node in nodes
        if (not before[node.name] <= after[node.name] if node.name in after else (first_new or 1 << 62) > node.index)
    ]


def _constants_behind(ctx: Context, node: Node) -> list[list[str]]:
    consts = ctx.graph.info.assumed.consts
    needed = set(node.reads())
    for earlier in reversed(ctx.graph.nodes if consts else ()):
        if not needed.isdisjoint(earlier.writes()):
            needed.update(earlier.reads())
    return [flag_words("--const", f"{name}={consts[name]}") for name in consts if any(x.name == name for x in needed)]


def _remedy(ctx: Context, blamed: list[str], spared: list[str]) -> tuple[str, list[str]]:
    """What to give instead, and the dimensions that have to change."""
    given, trials = dict(ctx.graph.info.assumed.dims), Trials(ctx.graph, ctx.graph_with, spared)
    stated = {name: each for name, each in ctx.shared(stated_for_dims).items() if name in blamed}
    if stated and (fitting := trials.fitting(given | {name: each.size for name, each in stated.items()}, [])):
        sources = listing(dict.fromkeys(each.source for each in stated.values()))
        return f"every op fits the size from {sources}\n{command(ctx, sizes=fitting)}", list(stated)
    role_of = roles(ctx.graph)
    beside_batch = [name for name in blamed if role_of[name] != "batch"]
    starts = [(given, beside_batch), (given | {name: 1 for name in blamed if name not in beside_batch}, blamed)]
    fitting = next(filter(None, (trials.fitting(*start) for start in starts)), None)
    if fitting is None:
        return "give the sizes that the model was made for", blamed
    changed = _changed(trials, given, fitting)
    nearest: dict[str, int] = {}
    facts, free = [], []
    for group, bounds in bounds_of(ctx, trials, fitting, changed):
        if size := _rounded(given[group[0]], bounds):
            nearest |= dict.fromkeys(group, size)
            facts.append(f"only {size}" if bounds.only else str(bounds))
        else:
            free.append((group, bounds))
    sizes, to_fill_in = with_placeholders(ctx, nearest, free)
    needs = [f"the model takes {listing(dict.fromkeys(facts))}"] * bool(facts) + [to_fill_in] * bool(to_fill_in)
    return f"{'; '.join(needs)}\n{command(ctx, sizes=sizes)}", changed


def _changed(trials: Trials, given: Mapping[str, int], fitting: dict[str, int]) -> list[str]:
    """Puts back into `fitting` each of the user's sizes that can stay, and names the others."""
    for name in [name for name in given if fitting[name] != given[name]]:
        try:
            if trials.fits(fitting | {name: given[name]}):
                fitting[name] = given[name]
        except OutOfTrialsError:
            break
    return [name for name in given if fitting[name] != given[name]]


def _rounded(size: int, bounds: Bounds) -> int | None:
    """The one size that fits, or the user's own size rounded up to the multiple that it lacks."""
    rounded = size + -size % (bounds.multiple or 1)
    return bounds.only or (rounded if size < rounded and bounds.least <= rounded <= (bounds.most or rounded) else None)
