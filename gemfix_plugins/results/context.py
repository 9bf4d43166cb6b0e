"""What a result is about: its players, outputs, scale and background."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

Name = str | int


@dataclass(frozen=True)
class Context:
    """Says what the numbers of a game and its result mean.

    Attributes
    ----------
    outputs
        A name for each output, if they have names.
    scale
        The unit of the values, such as ``"probability"`` or ``"log-odds"``.
    background
        What stands in for an absent player, in words.
    notes
        Anything else that shaped the numbers, such as a clipped probability.
    setup_rows
        Model rows spent once and shared by all explained rows; no budget counts them.
    route
        How the back end chose its coalitions and solved for the values, such as
        ``"adaptive design + Gaussian process"``.
    """

    outputs: tuple[str, ...] | None = None
    scale: str = "model output"
    background: str = "the empty coalition"
    notes: tuple[str, ...] = ()
    setup_rows: int = 0
    route: str = ""

    def choose_output(self, which: int | str, count: int) -> tuple[int, Self]:
        """The position of one of `count` outputs, given by position or name, and its context."""
        names = self.outputs or tuple(f"output {k}" for k in range(count))
        if which not in names and which not in range(-len(names), len(names)):
            raise IndexError(f"No output {which!r}. Pass a position, or one of {list(names)}.")
        position = (names.index(which) if isinstance(which, str) else which) % len(names)
        return position, replace(self, outputs=(names[position],))


def distinct_names(names: Iterable[object]) -> tuple[Name, ...]:
    """Plain strings or integers; a name that repeats carries its position, as in ``"bad [3]"``."""
    # Asking for the type first is much quicker, and a sparse row may have a million names.
    plain = [name if type(name) is int or type(name) is str else _plain(name) for name in names]
    while len(set(plain)) < len(plain):
        counts = Counter(plain)
        plain = [f"{name} [{at}]" if counts[name] > 1 else name for at, name in enumerate(plain)]
    return tuple(plain)


def _plain(name: object) -> Name:
    return int(name) if isinstance(name, Integral) else str(name)
