"""Which player each column of a table belongs to."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Indices

Groups = Mapping[Any, Iterable[Any]]


def assign_players(columns: Sequence[Any], groups: Groups | None) -> tuple[Indices, list[Any]]:
    """Each column's player and the players' names, in the order of their first columns.

    `groups` maps a name to its columns, by name or position. Other columns play alone.
    """
    if not groups:
        return np.arange(len(columns)), list(columns)
    positions = {name: position for position, name in enumerate(columns)}
    leaders, names = np.arange(len(columns)), list(columns)
    group_of: dict[int, Any] = {}
    for group, listed in groups.items():
        members: list[Any] = []
        for column in [listed] if isinstance(listed, str | int) else listed:
            in_range = isinstance(column, Integral) and 0 <= int(column) < len(columns)
            if column not in positions and not in_range:
                raise ValueError(f"The group {group!r} lists {column!r}, which is not a column.")
            members.append(positions.get(column, column))
            if (other := group_of.setdefault(members[-1], group)) != group:
                raise ValueError(f"The column {column!r} is in both {other!r} and {group!r}.")
        if not members:
            raise ValueError(f"The group {group!r} lists no columns.")
        leaders[members], names[min(members)] = min(members), group
    first_columns, players = np.unique(leaders, return_inverse=True)
    return players, [names[column] for column in first_columns]
