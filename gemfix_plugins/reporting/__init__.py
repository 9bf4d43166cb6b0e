"""One self-contained page that explains a model to a reader who does not program."""

from gemfix_plugins.reporting.page import Report, report

__all__ = ["Report", "report"]
