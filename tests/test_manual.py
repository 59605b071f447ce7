"""The manual is true: its links lead somewhere, its flags exist, and its examples do what it says."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from qnnlint.cli.arguments import parse
from tests.helpers import ROOT, run_cli
from tools.reference import PAGES as REFERENCE

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


COMMANDS = [
    shlex.split(line, comments=True)
    for page in PAGES
    for block in blocks(page, "sh|console")
    for line in re.findall(r"(?m)^(?:\$ )?qnnlint ([^|>\n]*)", block.replace("\\\n", " "))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_commands_are_valid(words, workdir):
    shutil.copytree(ROOT / "examples", "examples")
    Path("qnnlint-baseline.json").write_text('{"version": 1, "findings": []}')
    args = parse(words)
    if all(path.startswith("examples") for path in args.paths) and not (args.fix or args.runtime_check):
        assert run_cli(*words).code in (0, 1)


def test_the_readmes_report_is_real(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_cli("examples/classifier.onnx", "--color=never").out == blocks(ROOT / "README.md", "text")[0]


def test_the_python_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks(ROOT / "docs/usage.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("ok 2\nwarning unsupported-op")


@pytest.mark.parametrize("name", REFERENCE)
def test_the_reference_is_current(name):
    page = (ROOT / "docs" / "reference" / f"{name}.md").read_text(encoding="utf-8")
    assert page == REFERENCE[name](), "run: python -m tools.generate_docs"
