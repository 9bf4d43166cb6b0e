"""The interactive view: the graph and its ranked list as self-contained HTML."""

from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gemfix_plugins.files import Location, replacing
from gemfix_plugins.plots import style
from gemfix_plugins.plots.network import graph_note, graph_title
from gemfix_plugins.plots.ring import lay_out
from gemfix_plugins.plots.sources import cohorts_of, default_index, summarise
from gemfix_plugins.plots.summary import OVERLAP_KEY, Summary, largest

TEMPLATES = Environment(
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
        return TEMPLATES.get_template("page.html").render(view=self)

    def save(self, path: Location) -> None:
        """Write the whole page."""
        with replacing(path) as file:
            file.write(self.html.encode())


def interactive(
    source: Any,
    *,
    index: str | None = None,
    max_order: int = 2,
    threshold: float = 0.0,
    max_display: int | None = 40,
) -> View:
    """The graph beside a ranked list, with details on hover and a slider that hides weak items.

    Notebooks show the view inline. The arguments are those of `graph`.

    Tab reaches each item, as the pointer does.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> "bad" in gf.plots.interactive(result).html
    True
    """
    cohorts = cohorts_of(source) or {None: source}
    index = index or default_index(list(cohorts.values()))
    views = [
        _view(summarise(cohort, index, max_order).pruned(threshold, max_display), name)
        for name, cohort in cohorts.items()
    ]
    return View(views[0].title, "".join(view.fragment for view in views))


def _view(summary: Summary, cohort: object) -> View:
    items, title = summary.items("all"), graph_title(summary)
    title = title if cohort is None else f"{style.short(cohort)}: {title}"
    fragment = TEMPLATES.get_template("view.html").render(
        title=title,
        note=graph_note(summary),
        summary=summary,
        ring=lay_out(summary),
        items=items,
        rank={item.players: rank for rank, item in enumerate(items)},
        full=largest(items),
        style=style,
        overlaps=OVERLAP_KEY * any(map(summary.overlaps, items)),
    )
    return View(title, fragment)
