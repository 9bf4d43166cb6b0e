import json
import os
import re
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser

import pytest

from gemfix_plugins import plots
from gemfix_plugins.results import Context
from planted import planted_result

MARKUP = '</script><img src=x>"{{ 7*7 }}'
RESULT = planted_result([9, -4, 0, 1], {(0, 1): -2.0}, names=("a", "b", "ç", "d"))

# Moves the first view's slider and points at the second view's pair.
USER = """<script>
const [first, second] = document.querySelectorAll(".gemfix-view");
const slider = first.querySelector("input");
slider.value = 2;
slider.dispatchEvent(new Event("input"));
second.querySelector(".gf-line").dispatchEvent(new PointerEvent("pointermove", {bubbles: true}));
const names = (view, rule) => [...view.querySelectorAll(`.gf-row${rule} .gf-name`)];
document.title = JSON.stringify([first, second].map((view) => ({
  cut: names(view, ".gf-cut").map((name) => name.textContent),
  dim: names(view, ".gf-dim").map((name) => name.textContent),
  tip: view.querySelector(".gf-tip").hidden ? null : view.querySelector(".gf-tip").innerText,
})));
</script>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text_and_nothing_is_fetched():
    context = Context(outputs=(MARKUP,), scale=MARKUP, background=MARKUP, notes=(MARKUP,))
    result = planted_result([1, 2], {(0, 1): 1.0}, names=(MARKUP, "\x00\ud800"), context=context)
    fragment = plots.interactive(result)._repr_html_()
    page = Page(fragment)
    assert {MARKUP, "\\x00\\ud800"} <= set(page.texts)
    assert (page.tags["script"], page.tags["img"]) == (1, 0)
    assert not page.attributes & {"id", "src", "href"}
    assert not re.search(r"https?:|url\(|@import", fragment)


@pytest.mark.parametrize("singles", [[], [0], [1, -2]])
def test_save_writes_a_whole_page(tmp_path, singles):
    plots.interactive(planted_result(singles)).save(tmp_path / "view.html")
    page = Page((tmp_path / "view.html").read_text("utf-8"))
    assert (page.tags["html"], page.tags["bdi"]) == (1, len(singles))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_two_views_on_a_page_answer_separately(tmp_path):
    path = tmp_path / "two.html"
    path.write_text(
        '<meta charset="utf-8">' + plots.interactive(RESULT).fragment * 2 + USER, "utf-8"
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert json.loads(re.search("<title>(.*)</title>", dom.stdout)[1]) == [
        {"cut": ["d", "ç"], "dim": [], "tip": None},
        {"cut": [], "dim": ["d", "ç"], "tip": "a × b\ninteraction −2.00, standard error 0.0500"},
    ]
