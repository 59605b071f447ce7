"""Small helpers that keep messages alike."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 node`, `2,000 nodes`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], *, last: str = "and", most: int = 6) -> str:
    """`a, b and c`, cut short with `and 4 more`."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most:,} more"
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def byte_size(number: float) -> str:
    """`512 B`, `1.5 MB`, in powers of 1024."""
    for unit in ("B", "KB", "MB", "GB"):
        if number < 1024:
            return f"{number:.0f} B" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1024
    return f"{number:,.1f} TB"


def duration(milliseconds: float, *, digits: int = 3) -> str:
    """`0.42 ms`, `120 ms`, `1.5 s`, to so many significant digits."""
    rounded = float(f"{milliseconds:.{digits}g}")
    return f"{rounded / 1000:,g} s" if rounded >= 1000 else f"{rounded:g} ms"


def percent(share: float) -> str:
    """A whole percentage that says 0% or 100% only when that is exact."""
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def did_you_mean(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str:
    """`; did you mean 'x'?`, or nothing when no known word is close."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return f"; did you mean '{by_folded[close[0]]}'?" if close else ""


def printable(text: str) -> str:
    """Text from a model, with line breaks, terminal escapes and other invisible controls spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def figure(value: float) -> str:
    """`2,000`, `0.25`, `-3.4e38`."""
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    if abs(value) >= 1e99:
        return "-inf" if value < 0 else "inf"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
