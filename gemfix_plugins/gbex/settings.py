"""The checked settings that decide a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

MIN_ROWS = 10


@dataclass(frozen=True)
class Settings:
    """See `GBEx` for what each means."""

    method: str
    solution: str
    n_clusters: int
    max_rows: int
    extra_rows: int | None
    seed: int

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("smooth", "paper"))
        require_choice("solution", self.solution, ("joint", "two-stage"))
        _require_count("n_clusters", self.n_clusters, 2)
        _require_count("max_rows", self.max_rows, MIN_ROWS)
        _require_count("seed", self.seed, 0)
        if self.extra_rows is not None:
            _require_count("extra_rows", self.extra_rows, 0)

    @property
    def is_paper(self) -> bool:
        return self.method == "paper"


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, got {value!r}.")
