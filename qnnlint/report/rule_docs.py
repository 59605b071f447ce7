"""A rule's documentation as Markdown: the one source of `--explain`, `rules.md` and SARIF's help."""

from collections.abc import Iterable
from textwrap import dedent

from qnnlint.analysis.speed.patterns import PATTERNS
from qnnlint.evidence import EVIDENCE_MEANING
from qnnlint.finding import Example, RuleInfo
from qnnlint.report.defect_docs import defects_table, explain_defect, explain_slow_pattern
from qnnlint.report.markdown_parts import sentence, table
from qnnlint.rules.causes import defect_called, defects_reported_by

_SEVERITIES = """\
An **error** means that the session will fail, hang or crash, or that the numbers are certainly wrong.
A **warning** means that work falls back to the CPU, that numbers are probably wrong, that an option is ignored,
or that most of the time is wasted.
A **note** is advice, or something that merely might happen.
"""
_DEFECTS = "Each is a cause of its own. `qnnlint --explain DEFECT` gives its remedy and its examples."


def explain(rule: RuleInfo, level: int = 1) -> str:
    heading = "#" * (level + 1)
    facts = f"Severity: up to {rule.severity}. Targets: {', '.join(rule.targets)}. Since {rule.since}."
    opt_in = "" if rule.default else f" Runs only with `--extend-select {rule.id}`."
    defects = defects_reported_by(rule.id)
    parts = [
        f"{'#' * level} {rule.id}",
        f"{sentence(rule.summary)} {facts}{opt_in}",
        f"{heading} What it does",
        rule.what,
        f"{heading} Why is this bad?",
        rule.why,
        f"{heading} How to mend it",
        rule.remedy,
        *([f"{heading} Causes", _causes_table(rule)] if rule.causes else []),
        *([f"{heading} Defects", _DEFECTS, defects_table(defects)] if defects else []),
        *([f"{heading} Examples"] if rule.bad or rule.good else []),
        *(_example("Bad", example) for example in rule.bad),
        *(_example("Good", example) for example in rule.good),
        f"{heading} Evidence",
        f"**{rule.evidence.capitalize()}.** {rule.proof}",
    ]
    return "\n\n".join(dedent(part).strip() for part in parts) + "\n"


def explain_cause(rule: RuleInfo, cause: str) -> str:
    if (defect := defect_called(cause)) and (defect.rule == rule.id or cause not in rule.causes):
        return explain_defect(defect)
    if cause in PATTERNS and cause in rule.causes:
        return explain_slow_pattern(rule.id, PATTERNS[cause])
    if cause not in rule.causes:
        return explain(rule)
    parts = [
        f"# {rule.id}/{cause}",
        sentence(rule.causes[cause]),
        f"This is one cause of the rule {rule.id}: {rule.summary}.",
        f"`--ignore {rule.id}/{cause}` hides it alone, and `--explain {rule.id}` has examples and evidence.",
        "## Why is this bad?",
        rule.why,
        "## How to mend it",
        rule.remedy,
    ]
    return "\n\n".join(dedent(part).strip() for part in parts) + "\n"


def _causes_table(rule: RuleInfo) -> str:
    return table(("Cause", "Meaning"), ((f"`{cause}`", summary) for cause, summary in rule.causes.items()))


def _example(kind: str, example: Example) -> str:
    flags = f" (`{example.flags}`)" if example.flags else ""
    files = (f"with `{name}`:\n\n```\n{content.strip()}\n```" for name, content in example.files.items())
    model = dedent(example.model).strip()
    return "\n\n".join([f"**{kind}.** {example.title}{flags}:", f"```\n{model}\n```", *files])


def reference(rules: Iterable[RuleInfo]) -> str:
    """The whole of `rules.md`."""
    rules = list(rules)
    rows = ((f"[{rule.id}](#{rule.id})", rule.severity, rule.evidence, rule.summary) for rule in rules)
    evidence = "; ".join(f"*{word}*, {meaning}" for word, meaning in EVIDENCE_MEANING.items())
    parts = [
        "<!-- Generated from the rules by `python -m tools.generate_docs`. Do not edit. -->\n# Rules\n",
        _SEVERITIES,
        f"Every finding states its evidence: {evidence}.",
        "It also has a cause, which can be ignored and explained by itself; the rule's id, if the rule lists none.",
        "The examples are in ONNX's text syntax, and each one runs as a test.\n",
        table(("Rule", "Severity", "Evidence", "Summary"), rows) + "\n",
        *(explain(rule, level=2) for rule in rules),
    ]
    return "\n".join(parts)
