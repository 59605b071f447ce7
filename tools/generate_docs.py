"""Regenerates rules.md, the reference pages and the JSON Schemas: `python -m tools.generate_docs`."""

import json
from collections.abc import Callable
from pathlib import Path

from qnnlint.report.rule_docs import reference
from qnnlint.rules.registry import own_rules
from tools.reference import PAGES
from tools.schemas import config_schema, report_schema

ROOT = Path(__file__).resolve().parent.parent
RULES_PAGE = ROOT / "rules.md"


def rules_page() -> str:
    return reference(rule.info for rule in own_rules().values())


# Each generated file, from the root, with what makes its text.
GENERATED: dict[str, Callable[[], str]] = {
    "rules.md": rules_page,
    **{f"docs/reference/{name}.md": page for name, page in PAGES.items()},
    "qnnlint/schemas/report.schema.json": lambda: json.dumps(report_schema(), indent=2) + "\n",
    "qnnlint/schemas/config.schema.json": lambda: json.dumps(config_schema(), indent=2) + "\n",
}


if __name__ == "__main__":
    for name, text in GENERATED.items():
        (ROOT / name).write_text(text(), encoding="utf-8", newline="\n")
