"""Spells the commands that qnnlint suggests, so that they can be pasted into this system's shells.

On Windows the shell cannot be known, so a command means the same to cmd, PowerShell and Git Bash. Double quotes are
all that those share, and inside them each still acts on a few characters. A word that holds one is written as
`escaped:` and the word, with each such character as its hexadecimal code between tildes. qnnlint reads that back.
"""

import re
import shlex
import sys

from qnnlint.wording import printable

_ESCAPED = "escaped:"
# PowerShell splits a word that starts with one dash at a full stop or a colon.
_BARE = re.compile(r"(?!-[^-]*[.:])[\w+=:./-]+", re.ASCII)
# PowerShell takes curly quotes for straight ones. A dollar before a backslash, as in \\wsl$\, is harmless.
_ACTIVE = re.compile(r'["`%!\u201c-\u201e]|\$(?!\\)|\\\Z')
_CODE = re.compile(r"~((?:10|[0-9a-f])?[0-9a-f]{1,4})~")


def command_line(*words: object) -> str:
    """A command, or some flags, with each word quoted as it needs: `command_line("--dim", "batch size=1")`."""
    quote = windows_word if sys.platform == "win32" else posix_word
    return " ".join(quote(str(word)) for word in words)


def path_word(path: object) -> str:
    """A path that will not be taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def flag_words(flag: str, value: object) -> list[str]:
    """A flag and its value, joined if the value would be taken for another flag."""
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def posix_word(word: str) -> str:
    """One word for sh. Invisible controls are spelt out, since a report may not hold them."""
    return shlex.quote(printable(word))


def windows_word(word: str) -> str:
    """One word for cmd, PowerShell and Git Bash alike."""
    if not word or not word.isprintable() or _ACTIVE.search(word) or word.startswith(_ESCAPED):
        plain = (char.isprintable() and char != "~" and not _ACTIVE.match(word, at) for at, char in enumerate(word))
        word = _ESCAPED + "".join(char if keep else f"~{ord(char):x}~" for char, keep in zip(word, plain, strict=True))
    return word if _BARE.fullmatch(word) else f'"{word}"'


def unescaped(argument: str) -> str:
    """The word that an argument from `windows_word` stands for."""
    if not argument.startswith(_ESCAPED):
        return argument
    return _CODE.sub(lambda code: chr(int(code[1], 16)), argument.removeprefix(_ESCAPED))
