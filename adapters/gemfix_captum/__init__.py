"""Stand-ins for Captum's ``KernelShap`` and ``LLMAttribution`` that run any back end."""

from typing import TYPE_CHECKING, Any

from gemfix_plugins.extras import from_extra

if TYPE_CHECKING:
    from gemfix_captum.explainer import Explainer, GBEx, GemFix
    from gemfix_captum.llm import LLMAttribution, LLMAttributionResult

__all__ = ["Explainer", "GBEx", "GemFix", "LLMAttribution", "LLMAttributionResult"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        home = "llm" if name.startswith("LLM") else "explainer"
        return from_extra(f"{__name__}.{home}", name, "captum")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
