import csv
import json
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from gemfix_bench.report import Curves, Report, Section

MARKUP = '<script>alert("$x_$")</script>\x00'
FORMULAS = ["=1+1", "+1", "-cmd", "@SUM(A1)", " =1", "\t1"]


@pytest.fixture
def report():
    points = pd.DataFrame({MARKUP: [1, 2], "y": [3, 4], "method": MARKUP})
    table = pd.DataFrame(
        {MARKUP: [1.5, np.nan], "words": MARKUP}, pd.Index([MARKUP] * 2, name="<i>")
    )
    sections = {
        MARKUP: Section(table, MARKUP, shaded=True),
        "Chart": Curves(points, MARKUP, "y", panels="method"),
    }
    runs = pd.DataFrame({"part": "", "status": "ok", "method": FORMULAS, "=head": -1.5})
    return Report(
        MARKUP, [MARKUP], MARKUP, sections, runs.assign(values=[[1.0]] * 6), {"a": MARKUP}
    )


def test_the_page_keeps_text_as_text_and_loads_nothing(report):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(report.to_html())
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert all(found.get("href", "#")[0] == "#" for _, found in tags)
    (source,) = [found["src"] for _, found in tags if "src" in found]
    image = ElementTree.fromstring(b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert '<script>alert("$x_$")</script>\\x00' in "".join(image.itertext())


def test_the_csv_holds_no_formula_and_the_json_holds_everything(report, tmp_path):
    page, data, sheet = report.save(tmp_path / "new" / "report.html")
    with sheet.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows] == [f"'{text}" for text in FORMULAS]
    assert rows[0]["'=head"] == "-1.5"
    saved = json.loads(data.read_text(), parse_constant=pytest.fail)
    assert [run["method"] for run in saved["runs"]] == FORMULAS
    assert saved["runs"][0]["values"] == [1]
    assert [row[1] for row in saved["tables"][MARKUP]["data"]] == [1.5, None]
    assert report.save(page) == [page, data, sheet]
    assert report.save(sheet) == [sheet]


def test_saving_a_page_spares_the_users_own_file_beside_it(report, tmp_path):
    (own := tmp_path / "sales.csv").write_text("price\n3\n")
    for _ in range(2):
        with pytest.warns(UserWarning, match="Kept"):
            assert own not in report.save(tmp_path / "sales.html")
    assert own.read_text() == "price\n3\n"
