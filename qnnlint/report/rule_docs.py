"""A rule's documentation as Markdown: the one source of `--explain`, `rules.md` and SARIF's help."""

from collections.abc import Iterable
from textwrap import dedent

from qnnlint.evidence import EVIDENCE_MEANING
from qnnlint.finding import Example, RuleInfo

_SEVERITIES = """\
An **error** means that the session will fail, hang or crash, or that the numbers are certainly wrong.
A **warning** means that work falls back to the CPU, that numbers are probably wrong, or that an option is ignored.
A **note** is advice, or something that merely might happen.
"""


def explain(rule: RuleInfo, level: int = 1) -> str:
    heading = "#" * (level + 1)
    facts = f"Severity: up to {rule.severity}. Targets: {', '.join(rule.targets)}. Since {rule.since}."
    opt_in = "" if rule.default else f" Runs only with `--extend-select {rule.id}`."
    parts = [
        f"{'#' * level} {rule.id}",
        f"{sentence(rule.summary)} {facts}{opt_in}",
        f"{heading} What it does",
        rule.what,
        f"{heading} Why is this bad?",
        rule.why,
        f"{heading} How to mend it",
        rule.remedy,
        *([f"{heading} Examples"] if rule.bad or rule.good else []),
        *(_example("Bad", example) for example in rule.bad),
        *(_example("Good", example) for example in rule.good),
        f"{heading} Evidence",
        f"**{rule.evidence.capitalize()}.** {rule.proof}",
    ]
    return "\n\n".join(dedent(part).strip() for part in parts) + "\n"


def sentence(summary: str) -> str:
    return f"{summary[:1].upper()}{summary[1:]}."


def _example(kind: str, example: Example) -> str:
    flags = f" (`{example.flags}`)" if example.flags else ""
    files = (f"with `{name}`:\n\n```\n{content.strip()}\n```" for name, content in example.files.items())
    model = dedent(example.model).strip()
    return "\n\n".join([f"**{kind}.** {example.title}{flags}:", f"```\n{model}\n```", *files])


def reference(rules: Iterable[RuleInfo]) -> str:
    """The whole of `rules.md`."""
    rules = list(rules)
    rows = (f"| [{rule.id}](#{rule.id}) | {rule.severity} | {rule.evidence} | {rule.summary} |" for rule in rules)
    evidence = "; ".join(f"*{word}*, {meaning}" for word, meaning in EVIDENCE_MEANING.items())
    parts = [
        "<!-- Generated from the rules by `python -m tools.generate_docs`. Do not edit. -->\n# Rules\n",
        _SEVERITIES,
        f"Every finding states its evidence: {evidence}.",
        "The examples are in ONNX's text syntax, and each one runs as a test.\n",
        "\n".join(["| Rule | Severity | Evidence | Summary |", "|---|---|---|---|", *rows]) + "\n",
        *(explain(rule, level=2) for rule in rules),
    ]
    return "\n".join(parts)
