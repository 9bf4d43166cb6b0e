"""GBEx: a whole model as a graph of features and pairs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gemfix_plugins.gbex.estimator import GBEx

__all__ = ["GBEx"]


def __getattr__(name: str) -> Any:
    # Lazy, so that registering the back end does not import scikit-learn.
    if name != "GBEx":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gemfix_plugins.gbex.estimator import GBEx

    return GBEx
