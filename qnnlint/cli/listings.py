"""What the command prints instead of linting: rules, chips, schemas and shell completion."""

import argparse
from collections.abc import Sequence
from importlib.resources import files

from qnnlint.cli import console
from qnnlint.cli.arguments import make_parser
from qnnlint.config.values import rules_or_causes
from qnnlint.errors import UsageError
from qnnlint.report.json import dumps
from qnnlint.report.rule_docs import explain, explain_cause
from qnnlint.rules.causes import causes_of
from qnnlint.rules.registry import registry
from qnnlint.target.chips import ALIASES, ASSUMED, CHIPS, product_slug
from qnnlint.target.target import GPU, HTP


def show(args: argparse.Namespace) -> None:
    if args.explain is not None:
        _explain(args.explain, console.wants_colour(args.color))
    elif args.schema:
        console.out((files("qnnlint") / "schemas" / f"{args.schema}.schema.json").read_text(encoding="utf-8"))
    elif args.completion:
        console.out(_completion(args.completion))
    else:
        rows = _rule_rows(with_causes=args.format == "json") if args.list_rules else chip_rows()
        console.out(dumps(rows) if args.format == "json" else _table(rows))


def _explain(name: str, colour: bool) -> None:
    rules = registry().rules
    names = rules_or_causes([name], registry().names)
    if not names:
        raise UsageError("--explain needs a rule (see --list-rules)")
    asked = (name.partition("/") for name in (rules if "all" in names else names))
    pages = (explain_cause(rules[rule].info, cause) if cause else explain(rules[rule].info) for rule, _, cause in asked)
    manual = "\n".join(dict.fromkeys(pages))
    if colour:
        from rich.markdown import Markdown

        console.out_rich(Markdown(manual), wrap=True)
    else:
        console.out(manual)


def _rule_rows(*, with_causes: bool) -> list[dict[str, object]]:
    infos = [rule.info for rule in registry().rules.values()]
    for problem in registry().problems:
        console.error(problem)
    return [
        {"rule": i.id, "severity": i.severity, "evidence": i.evidence, "default": i.default, "summary": i.summary}
        | ({"causes": causes_of(i)} if with_causes else {})
        for i in infos
    ]


def chip_rows() -> list[dict[str, object]]:
    return [
        {
            "soc": chip.number,
            "part": chip.part,
            "arch": chip.arch,
            "vtcm_mb": chip.vtcm_mb,
            "float": chip.has_float,
            "product": product_slug(chip),
            "also": " ".join(each.name for each in ALIASES if each.number == chip.number and each.source != ASSUMED),
            "assumed": " ".join(each.name for each in ALIASES if each.number == chip.number and each.source == ASSUMED),
        }
        for chip in sorted(CHIPS.values())
    ]


def as_text(row: dict[str, object]) -> list[str]:
    return [("yes" if value else "no") if isinstance(value, bool) else str(value) for value in row.values()]


def _table(rows: Sequence[dict[str, object]]) -> str:
    cells = [list(rows[0])]
    cells += map(as_text, rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def _completion(shell: str) -> str:
    import shtab

    parser = make_parser()
    chips = [name for chip in CHIPS.values() for name in (chip.part, product_slug(chip)) if name]
    chips += [alias.name for alias in ALIASES]
    words = {"target": [HTP, GPU], "soc": chips}
    words |= {flag: list(registry().rules) for flag in ("select", "extend_select")}
    words |= {flag: sorted({name.rpartition("/")[2] for name in registry().names}) for flag in ("explain", "ignore")}
    for action in parser._actions:
        if action.dest in words:
            action.choices = words[action.dest]
        elif action.metavar in ("PATH", "FILE", "DIR", "OLD"):
            action.complete = shtab.FILE  # type: ignore[attr-defined]
    script: str = shtab.complete(parser, shell)
    return script
