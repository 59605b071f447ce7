"""A declared defect or slow pattern as Markdown: its own page for `--explain`, and its row in `rules.md`."""

from collections.abc import Iterable
from string import Template

from qnnlint.analysis.speed.pattern import SlowPattern
from qnnlint.evidence import EVIDENCE_MEANING
from qnnlint.qnn.defect import EVERY_CHIP, Defect
from qnnlint.qnn.examples import Examples
from qnnlint.report.markdown_parts import sentence, table
from qnnlint.wording import listing

_EFFECTS = {
    "cpu": "falls back to the CPU",
    "unknown": "not known",
    "fails": "session creation fails",
    "crashes": "session creation crashes",
    "hangs": "session creation hangs",
    "run-fails": "the first run fails",
    "wrong": "wrong numbers",
}
_EXAMPLE_SYNTAX = (
    "The examples are in ONNX's text syntax. An input or a constant without values gets random ones, and "
    "`QDQ<type, scale, zero point>` stands for a QuantizeLinear and a DequantizeLinear."
)


def explain_defect(defect: Defect) -> str:
    facts = (
        ("Effect", _EFFECTS[defect.effect]),
        ("Severity", defect.severity),
        ("Ops", ", ".join(defect.op_types)),
        ("Targets", ", ".join(defect.backends)),
        ("Chips", defect.chips.words),
        ("Releases", _releases(defect) or "every one that was measured"),
        ("Evidence", f"{defect.evidence}: {EVIDENCE_MEANING[defect.evidence]}"),
    )
    parts = [
        f"# {defect.rule}/{defect.id}",
        defect.condition,
        "\n".join(f"- **{label}:** {text}" for label, text in facts),
        "## What the finding says",
        sentence(_in_general(defect, defect.message)),
        "## How to mend it",
        *map(sentence, _in_general(defect, defect.remedy).split("\n")),
        *_rewrites(defect.rewrites),
        f"`--ignore {defect.id}` hides this defect alone.",
        *_examples(defect.examples),
    ]
    return "\n\n".join(parts) + "\n"


def explain_slow_pattern(rule_id: str, pattern: SlowPattern) -> str:
    erratic = "The compiler's figure for it leaps with the sizes, and a device may not bear it out. It is only a note."
    parts = [
        f"# {rule_id}/{pattern.id}",
        pattern.condition,
        "## Why is this bad?",
        sentence(pattern.message),
        *[erratic] * pattern.erratic,
        "## How to mend it",
        sentence(pattern.remedy),
        *_rewrites(pattern.rewrites, "--fix --estimate"),
        f"`--ignore {pattern.id}` hides this pattern alone.",
        *_examples(pattern.examples),
    ]
    return "\n\n".join(parts) + "\n"


def _rewrites(ids: tuple[str, ...], flags: str = "--fix") -> list[str]:
    return [f"`{flags}` tries {listing((f'`{each}`' for each in ids), last='then', most=len(ids))}."] if ids else []


def _examples(examples: Examples) -> list[str]:
    bad, good = f"**Bad.**\n\n```\n{examples.bad}\n```", f"**Good.**\n\n```\n{examples.good}\n```"
    return ["## Examples", _EXAMPLE_SYNTAX, bad, good]


def defects_table(defects: Iterable[Defect]) -> str:
    rows = (
        (f"`{defect.id}`", defect.condition, _where(defect), ", ".join(f"`{each}`" for each in defect.rewrites))
        for defect in sorted(defects, key=lambda defect: defect.id)
    )
    return table(("Defect", "Condition", "Seen on", "Rewrites"), rows)


def _in_general(defect: Defect, text: str) -> str:
    """A finding's words, with a name in capitals for each part that depends on the model."""
    template = Template(text)
    known = {"op": defect.op_types[0]} if len(defect.op_types) == 1 else {}
    return template.substitute({name: name.upper() for name in template.get_identifiers()} | known)


def _releases(defect: Defect) -> str:
    bounds = (defect.since and f"from {defect.since}", defect.fixed_in and f"fixed in {defect.fixed_in}")
    return ", ".join(filter(None, bounds))


def _where(defect: Defect) -> str:
    chips = "" if defect.chips is EVERY_CHIP else defect.chips.words
    return "; ".join(filter(None, (chips, _releases(defect)))) or "all"
