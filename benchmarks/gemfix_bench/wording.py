"""Phrases of generated sentences, which must read well for any number."""

from collections.abc import Iterable

_LEVEL = 1.05


def listed(names: Iterable[str]) -> str:
    """Such as "A", "A and B" or "A, B and C"."""
    *others, last = list(names) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: float, noun: str) -> str:
    """Such as "1 game" or "2,048 games"."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def standing(ratio: float) -> str:
    """Such as "level" or "2.0 times lower": ours, where `ratio` is theirs over ours."""
    if 1 / _LEVEL < ratio < _LEVEL:
        return "level"
    return f"{ratio:,.1f} times lower" if ratio > 1 else f"{1 / ratio:,.1f} times higher"


def times_lower(ratio: float) -> str:
    """The `standing`, with the word that leads to theirs."""
    return "level with" if (words := standing(ratio)) == "level" else f"{words} than"
