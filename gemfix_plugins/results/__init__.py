"""What back ends return: values, interactions, graphs, and their files."""

from gemfix_plugins.results.collection import Results
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.index_values import IndexValues
from gemfix_plugins.results.interactions import Fit, Interactions, KnownFit, Term
from gemfix_plugins.results.result import Result
from gemfix_plugins.results.samples import Recorded, Samples

__all__ = [
    "Context",
    "Fit",
    "IndexValues",
    "Interactions",
    "KnownFit",
    "Name",
    "Recorded",
    "Result",
    "Results",
    "Samples",
    "Term",
]
