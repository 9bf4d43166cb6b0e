"""The benchmark harness: problems with known answers, peers, and reports."""

from typing import Any

from gemfix_plugins.extras import from_extra

__all__ = ["compare"]


def __getattr__(name: str) -> Any:
    if name == "compare":
        return from_extra("gemfix_bench.comparison", name, "shap")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
