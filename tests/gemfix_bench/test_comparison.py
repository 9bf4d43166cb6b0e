import numpy as np
from typer.testing import CliRunner

import gemfix_bench
import gemfix_plugins as gf
from gemfix_bench.cli import app
from gemfix_bench.studies import accuracy, interactions


def test_compare_holds_every_method_to_the_same_rows(tmp_path):
    rng = np.random.default_rng(0)
    weights, rows = rng.normal(size=(11, 3)) / 2, rng.normal(size=(6, 11))
    algorithms = {"<b>ours</b>": gf.GemFix()}
    report = gemfix_bench.compare(
        lambda x: np.tanh(x @ weights).sum(1), rows[:2], rows[2:], algorithms=algorithms
    )
    errors = report.tables["Error"][512]
    assert errors["<b>ours</b>"] < errors["KernelSHAP"] / 3
    assert (report.tables["Share of the allowed model rows used"] <= 1).all(axis=None)
    report.save(tmp_path / "report.html")
    assert "&lt;b&gt;ours" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_error_is_far_below_kernel_shaps_on_real_models():
    families = accuracy.run(None, quick=True)["By family"].loc[512]
    ratios = families["times lower than KernelSHAP"]
    assert ratios.min() > 1
    assert np.exp(np.log(ratios).mean()) > 4


def test_pairwise_values_beat_shapiq(tmp_path):
    (tmp_path / "games").mkdir()
    masks = np.arange(2**11)[:, None] >> np.arange(11) & 1
    np.save(tmp_path / "games" / "roots.npy", np.sqrt(masks @ np.arange(1, 12)))
    overall = interactions.run(tmp_path, quick=True)["All games"]["mean"]
    assert overall["times lower than the best peer"] > 2
    assert overall["right sign"] == overall["listed"] > 0


def test_the_demo_prints_errors_and_saves_plots(tmp_path):
    done = CliRunner().invoke(app, ["demo", "--rows", "3", "--output", str(tmp_path)])
    assert done.exit_code == 0, done.output
    assert "times as much" in done.output
    assert {"bar.png", "beeswarm.png", "waterfall.png"} < {path.name for path in tmp_path.iterdir()}
