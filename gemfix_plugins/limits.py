"""The sizes past which work is refused before it starts. ``docs/limits.md`` lists every limit.

Work within them fits in 6 GB.
"""

MAX_FEATURES = 2**22
MAX_COALITION_CELLS = 2**32
MAX_OUTPUTS = 4096
MAX_VALUES = 2**26
MAX_POOLED_CELLS = 2**26
MAX_PAIRWISE_CELLS = 2**27
MAX_INDEX_SETS = 2**21
MAX_GRAPH_ITEMS = 2**21
MAX_SAVED_BYTES = 2**30  # in memory, which loading needs three times over
MAX_FILE_BYTES = 2**32


def require_at_most(count: int, limit: int, what: str, fix: str) -> None:
    """Refuse a `count` of `what` above `limit`, in a message that ends with the `fix`."""
    if count > limit:
        raise ValueError(f"The limit is {limit:,} {what}, got {count:,}. {fix}")


def require_room_for_graph(n_items: int) -> None:
    fix = "Group the features, or take fewer rows."
    require_at_most(n_items, MAX_GRAPH_ITEMS, "nodes and edges in a graph", fix)
