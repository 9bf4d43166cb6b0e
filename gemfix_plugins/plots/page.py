"""The interactive view: the graph and its ranked list as self-contained HTML."""

from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemfix_plugins.files import Location, replacing
from gemfix_plugins.plots import style
from gemfix_plugins.plots.network import graph_note, graph_title
from gemfix_plugins.plots.ring import lay_out
from gemfix_plugins.plots.summary import largest, summarise

_TEMPLATES = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class View:
    """HTML that needs no network. `fragment` goes inside any page, as often as wanted."""

    title: str
    fragment: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self.fragment

    @property
    def html(self) -> str:
        """A whole page."""
        return _TEMPLATES.get_template("page.html").render(view=self)

    def save(self, path: Location) -> None:
        with replacing(path) as file:
            file.write(self.html.encode())


def interactive(source: Any, *, threshold: float = 0.0, max_display: int | None = 40) -> View:
    """The graph beside a ranked list, with details on hover and a slider that hides weak items.

    Notebooks show the view inline. The arguments are those of `graph`.
    """
    summary = summarise(source).pruned(threshold, max_display)
    items, title = summary.items("all"), graph_title(summary)
    fragment = _TEMPLATES.get_template("view.html").render(
        title=title,
        note=graph_note(summary),
        summary=summary,
        ring=lay_out(summary),
        items=items,
        rank={item.players: rank for rank, item in enumerate(items)},
        full=largest(items),
        style=style,
    )
    return View(title, fragment)
