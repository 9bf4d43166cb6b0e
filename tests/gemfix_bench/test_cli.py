import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from gemfix_bench import methods
from gemfix_bench.cli import app
from gemfix_bench.suites import quick

BASELINE = """
import numpy as np
from gemfix_bench.methods import Estimate, Method, hookimpl

@hookimpl
def gemfix_baselines():
    return {"Zeros": Method(lambda problem, *_: Estimate(np.zeros(problem.game.n_players)))}
"""


def test_bench_reports_every_method_and_resumes(tmp_path, monkeypatch):
    (record := tmp_path / "zeros-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: zeros\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[gemfix_bench]\nzeros = zeros_baseline\n")
    (tmp_path / "zeros_baseline.py").write_text(BASELINE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    field = methods.all_methods()
    unhurried = {name: replace(m, on_request=m.on_request or m.slow) for name, m in field.items()}
    monkeypatch.setattr(quick, "all_methods", lambda: unhurried)
    monkeypatch.setattr(quick, "FAMILIES", quick.FAMILIES[:1])

    reports = []
    for _ in range(2):
        done = CliRunner().invoke(app, ["bench", "--quick"], catch_exceptions=False)
        reports.append(json.loads((tmp_path / "output" / "quick.json").read_text()))
    first, second = reports
    assert {run.get("method") for run in first["runs"]} >= field.keys() >= {"Zeros", "GBEx"}
    assert not [run for run in first["runs"] if run["status"].startswith(("failed", "overspent"))]
    assert first["runs"] == second["runs"]  # with their times
    assert int(second["setting"]["units taken from an earlier run"]) > 5
    assert "Zeros" not in CliRunner().invoke(app, ["backends"]).output
    assert "times lower" in done.output


@pytest.mark.parametrize(
    "options", [["--quick", "--full"], ["--with", "Nobody"], ["nothing"], ["--report", "r.pdf"]]
)
def test_bench_refuses_bad_options(options):
    assert CliRunner().invoke(app, ["bench", *options]).exit_code == 2


def test_the_demo_prints_errors_and_saves_plots(tmp_path):
    done = CliRunner().invoke(app, ["demo", "--rows", "3", "--output", str(tmp_path)])
    assert done.exit_code == 0, done.output
    assert "times as much" in done.output
    assert "Which factors work together" in (tmp_path / "report.html").read_text("utf-8")
    assert {"bar.png", "beeswarm.png", "waterfall.png"} < {path.name for path in tmp_path.iterdir()}
