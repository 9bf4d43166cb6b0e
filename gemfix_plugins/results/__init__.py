"""What back ends return: values, interactions, graphs, and their files."""

from gemfix_plugins.results.collection import Results
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.interactions import Fit, Interactions, KnownFit, Term
from gemfix_plugins.results.result import Result

__all__ = ["Context", "Fit", "Interactions", "KnownFit", "Name", "Result", "Results", "Term"]
