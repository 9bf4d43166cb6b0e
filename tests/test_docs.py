"""The manual as a reader uses it: paste its code and type its commands.

`make docs` checks the links, and that every page is in the table of contents.
"""

import json
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer
from markdown_it import MarkdownIt

from gemfix_bench.cli import app

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = ROOT / "examples"
MARKDOWN = MarkdownIt("commonmark").enable("table")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
pytestmark = pytest.mark.filterwarnings("ignore:.*non-interactive, and thus cannot be shown")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def parse(page):
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [token for token in parse(page) if token.type == "fence" and token.info == language]


def check_gemfix(command, *arguments):
    Path("FOLDER").mkdir(exist_ok=True)  # the pages' placeholder, and --data must exist
    typer.main.get_command(app).commands[command].make_context(command, list(arguments))


def check_make(*arguments):
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    for name, is_setting, value in (argument.partition("=") for argument in arguments):
        assert f"$({name})" in makefile if is_setting else f"\n{name}:" in makefile
        if name == "SUITE":
            check_gemfix("bench", *shlex.split(value))


def check_pip(*arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for extras in re.findall(r"\[(.+?)\]", " ".join(arguments)):
        assert set(extras.split(",")) <= project["optional-dependencies"].keys()


def check_python(script, *arguments):
    assert (ROOT / script).is_file()


def check_export(*settings):
    assert all(re.fullmatch(r"[A-Z_]+=\S+", setting) for setting in settings)


CHECKS = {
    "export": check_export,
    "gemfix": check_gemfix,
    "make": check_make,
    "pip": check_pip,
    "python": check_python,
}


@each_page
def test_python_blocks_run(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        padding = "\n" * (block.map[0] + 1)  # so that a traceback shows the page's own lines
        exec(compile(padding + block.content, page, "exec"), namespace)


@each_page
def test_no_block_escapes_its_check(page):
    languages = {token.info for token in parse(page) if token.type in ("fence", "code_block")}
    assert languages <= {"python", "sh", "json", "toml", "diff", "text", "{toctree}", "{eval-rst}"}
    for language, read in (("json", json.loads), ("toml", tomllib.loads)):
        assert all(read(block.content) for block in blocks(page, language))


@each_page
def test_commands_exist(page):
    lines = [line for block in blocks(page, "sh") for line in block.content.splitlines()]
    spans = [span for token in parse(page) for span in token.children or ()]
    inline = [span.content for span in spans if span.type == "code_inline"]
    lines += [code for code in inline if code.startswith(tuple(f"{name} " for name in CHECKS))]
    for program, *arguments in filter(None, (shlex.split(line, comments=True) for line in lines)):
        if program in CHECKS:
            CHECKS[program](*arguments)
        else:
            assert (ROOT / program).is_file(), f"No check for the command {program}"


def test_the_pages_point_to_every_example():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    scripts = [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*/*.py")]
    examples = [path.relative_to(ROOT).as_posix() for path in scripts]
    assert not [example for example in examples if f"{example})" not in text]


@pytest.mark.parametrize(
    ("name", "writes"),
    [
        ("interactions.py", "output/churn.graphml"),
        ("image_shap.py", "image_shap_links.png"),
        ("data_valuation.py", "output/data_valuation.png"),
    ],
)
def test_the_examples_that_download_nothing_run(name, writes, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert Path(writes).stat().st_size > 0
