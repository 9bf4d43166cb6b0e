"""Titled tables, as text or as one self-contained page."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import jinja2
import pandas as pd

_PAGE = """<!doctype html>
<meta charset="utf-8">
<title>{{ report.title }}</title>
<style>
  .gemfix-report { font: 15px/1.5 system-ui, sans-serif; margin: 2em; }
  .gemfix-report table { border-collapse: collapse; text-align: right; }
  .gemfix-report :is(td, th) { border-bottom: 1px solid #ddd; padding: .2em .8em; }
</style>
<div class="gemfix-report">
<h1>{{ report.title }}</h1>
<p>{{ report.method }}</p>
{% for title, table in report.tables.items() %}
<h2>{{ title }}</h2>
{{ table.to_html(float_format=number, border=0, na_rep="–") | safe }}
{% endfor %}
</div>
"""
_NUMBER = "{:.3g}".format


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    method: str
    tables: dict[str, pd.DataFrame]

    def __str__(self) -> str:
        tables = [
            f"{title}\n{t.to_string(float_format=_NUMBER)}" for title, t in self.tables.items()
        ]
        return "\n\n".join([self.title, self.method, *tables])

    def _repr_html_(self) -> str:
        return jinja2.Template(_PAGE, autoescape=True).render(report=self, number=_NUMBER)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the report as an HTML page."""
        Path(path).write_text(self._repr_html_(), encoding="utf-8")
