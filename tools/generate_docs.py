"""Regenerates rules.md from the rules: `python -m tools.generate_docs`."""

from pathlib import Path

from qnnlint.report.rule_docs import reference
from qnnlint.rules.registry import own_rules

RULES_PAGE = Path(__file__).resolve().parent.parent / "rules.md"


def rules_page() -> str:
    return reference(rule.info for rule in own_rules().values())


if __name__ == "__main__":
    RULES_PAGE.write_text(rules_page(), encoding="utf-8", newline="\n")
