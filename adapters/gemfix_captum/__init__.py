"""Stand-ins for Captum's ``KernelShap`` that run any gemfix-plugins back end."""

from typing import TYPE_CHECKING, Any

from gemfix_plugins.extras import from_extra

if TYPE_CHECKING:
    from gemfix_captum.explainer import Explainer, GBEx, GemFix

__all__ = ["Explainer", "GBEx", "GemFix"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return from_extra(f"{__name__}.explainer", name, "captum")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
