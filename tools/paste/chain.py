"""Runs a command, then each command that its report suggests, and so on."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

_MOST_STEPS = 4
_PLACEHOLDER = re.compile(r"(?<=[=,])[A-Z][A-Z0-9_]*(?=[, ']|$)")
_SIZE_FLAG = re.compile(r"--(?:dim|shape|const) \S+")
_REPORT = "pasted.json"

# Runs a command line in a folder, and gives its exit code and its standard error.
Shell = Callable[[str, Path], tuple[int, str]]
Finding = dict[str, Any]


class Paste(NamedTuple):
    command: str
    outcome: Literal["works", "asks", "fails"]
    why: str = ""


class Chain(NamedTuple):
    shell: Shell
    values: Mapping[str, object]  # what this model's user puts in place of each placeholder
    follows_hints: bool = True  # also adds `--fix` to a command, where a finding says that it would help

    def pastes(self, command: str, folder: Path, steps: int = _MOST_STEPS) -> Iterator[Paste]:
        """What becomes of all that the report of `command` suggests."""
        _, errors = self.shell(f"{command} --report json={_REPORT}", folder)
        if errors := errors.strip() if _results(folder, "errors") else "":
            yield Paste(command, "fails", errors)
        yield from self._suggested(command, folder, steps)

    def _suggested(self, command: str, folder: Path, steps: int) -> Iterator[Paste]:
        suggestions: dict[str, Finding] = {}
        for finding in _results(folder, "findings"):
            lines = [line for line in finding["help"].splitlines() if line.startswith("qnnlint ")]
            if not lines and self.follows_hints and finding["fix"] and finding["fix"]["automatic"]:
                lines = [_with_fix(command, finding["fix"]["safety"])]
            suggestions = dict.fromkeys(lines, finding) | suggestions
        for line, finding in reversed(suggestions.items()):
            # The suggestions are alternatives, so each starts from the same files.
            with tempfile.TemporaryDirectory(dir=folder.parent) as copy:
                shutil.copytree(folder, copy, copy_function=os.link, dirs_exist_ok=True)
                Path(copy, _REPORT).unlink()
                yield from self._paste(line, finding, Path(copy), steps)

    def _paste(self, line: str, finding: Finding, folder: Path, steps: int) -> Iterator[Paste]:
        if wanted := [word for flag in _SIZE_FLAG.findall(line) for word in _PLACEHOLDER.findall(flag)]:
            code, errors = self.shell(line, folder)
            asks = code == 2 and "needs a value" in errors and any(word in errors for word in wanted)
            yield Paste(line, "asks" if asks else "fails", "" if asks else errors.strip())
            if missing := [word for word in wanted if word not in self.values]:
                yield Paste(line, "fails", f"the model's user has no value for {missing[0]}")
                return
            line = _PLACEHOLDER.sub(lambda word: str(self.values.get(word[0], word[0])), line)
        code, errors = self.shell(f"{line} --report json={_REPORT}", folder)
        if code not in (0, 1):
            yield Paste(line, "fails", errors.strip())
        elif "--runtime-check" not in line and any(_is_same(finding, each) for each in _results(folder, "findings")):
            yield Paste(line, "fails", f"the finding remains: {finding['message']}")
        elif not steps:
            yield Paste(line, "fails", "the suggestions do not end")
        else:
            yield Paste(line, "works")
            if "--runtime-check" not in line:  # a repro is meant to show the same fault again
                yield from self._suggested(line, folder, steps - 1)


def _results(folder: Path, key: str) -> list[Finding]:
    report = json.loads((folder / _REPORT).read_text(encoding="utf-8"))
    return [each for result in report["results"] for each in result[key]]


def _with_fix(command: str, safety: str) -> str:
    flags = ["--fix", *["--unsafe-fixes"] * (safety == "unsafe"), *["--overwrite"] * ("--fix" in command.split())]
    return " ".join([command, *(flag for flag in flags if flag not in command.split())])


def _is_same(before: Finding, after: Finding) -> bool:
    return all(before[key] == after[key] for key in ("rule", "cause", "message", "nodes"))
