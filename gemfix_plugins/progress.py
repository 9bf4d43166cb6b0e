"""The one progress bar, which stays away from work that ends quickly."""

from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

QUIET_SECONDS = 2


def progress_bar(items: Iterable[Any] | None, total: int, title: str, *, show: bool) -> tqdm:
    return tqdm(items, total=total, desc=title, disable=not show, delay=QUIET_SECONDS)
