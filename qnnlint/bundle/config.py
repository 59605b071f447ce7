"""The text of a `genai_config.json`: its values, and the lines that they stand on."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from qnnlint.errors import UsageError
from qnnlint.target.options_file import GenaiSession, Place, genai_sessions, parse_json
from qnnlint.text_file import read_text

DECODER: Place = ("model", "decoder")
WINDOW: Place = (*DECODER, "sliding_window")

_MOST_DEPTH = 64
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|[\[\]{},\n]|[^\s"\[\]{},:]+')


class GenaiConfig:
    """A value of the wrong type reads as absent, since `keys.key_faults` reports it."""

    def __init__(self, path: Path) -> None:
        """Raises `UsageError` if the file is not a JSON object with a `model`."""
        self.path = path
        self._text = read_text(path)
        self.document = parse_json(self._text, path)
        if not isinstance(self.get("model"), dict):
            raise UsageError(f"{path}: it has no `model` object, so it is no config of onnxruntime-genai")
        if max(map(len, self._lines)) > _MOST_DEPTH:
            raise UsageError(f"{path}: nested more than {_MOST_DEPTH} deep")
        with path.open("rb") as file:
            head = file.read(2)
        self.is_plain_utf8 = head.isascii() and b"\0" not in head

    def get(self, *place: str | int) -> Any:
        value = self.document
        for step in place:
            if isinstance(value, list) and isinstance(step, int):
                value = value[step]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value

    def number(self, *place: str | int) -> int | None:
        value = self.get(*place)
        return int(value) if is_int32(value) else None

    def text(self, *place: str | int, default: str = "") -> str:
        value = self.get(*place)
        return value if isinstance(value, str) else default

    def switch(self, *place: str | int, default: bool) -> bool:
        value = self.get(*place)
        return value if isinstance(value, bool) else default

    def names(self, *place: str | int) -> list[str]:
        value = self.get(*place)
        return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []

    @cached_property
    def sessions(self) -> list[GenaiSession]:
        """Those that name a file. A pipeline takes the place of the decoder's own file."""
        named = [session for session in genai_sessions(self.document["model"]) if session.filename]
        if self.is_pipeline:
            return [session for session in named if session.place != DECODER]
        has_own_file = self.text(*DECODER, "filename")
        return [session for session in named if not (has_own_file and session.place[:3] == (*DECODER, "pipeline"))]

    @property
    def is_pipeline(self) -> bool:
        return self.text("model", "type") == "decoder-pipeline"

    @property
    def window(self) -> int | None:
        """The number of tokens in each piece of a prompt, if GenAI cuts and pads it."""
        slides = isinstance(self.get(*WINDOW), dict) and self.switch(*WINDOW, "slide_inputs", default=True)
        return (self.number(*WINDOW, "window_size") or 0) if slides else None

    @property
    def slides_cache(self) -> bool:
        return isinstance(self.get(*WINDOW), dict) and self.switch(*WINDOW, "slide_key_value_cache", default=True)

    @property
    def length_place(self) -> Place:
        """Where the longest sequence is set."""
        return ("search", "max_length") if self.number("search", "max_length") else ("model", "context_length")

    @property
    def max_length(self) -> int:
        return self.number(*self.length_place) or 0

    def line(self, place: Place) -> int:
        """The line of a value or, if it is absent, of the nearest section that would hold it."""
        return next(self._lines[place[:depth]] for depth in range(len(place), -1, -1) if place[:depth] in self._lines)

    @cached_property
    def _lines(self) -> dict[Place, int]:
        """The json module keeps no positions, so this walks the tokens of a text that it has accepted."""
        lines: dict[Place, int] = {(): 1}
        steps: list[str | int] = []
        line, expects_key = 1, False
        for token in _TOKEN.findall(self._text):
            if token == "\n":
                line += 1
            elif token in ("}", "]"):
                steps.pop()
                expects_key = False
            elif token == ",":
                expects_key = isinstance(steps[-1], str)
                steps[-1] = steps[-1] if isinstance(steps[-1], str) else steps[-1] + 1
            else:
                if expects_key:
                    steps[-1] = json.loads(token)
                lines.setdefault(tuple(steps), line)
                expects_key = token == "{"
                if token in ("{", "["):
                    steps.append("" if expects_key else 0)
        return lines


def is_int32(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 2**31 and value == int(value)
