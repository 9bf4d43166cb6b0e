import math
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
from gemfix_plugins.files import replacing
from gemfix_plugins.results.archive import FileFormatError
from gemfix_plugins.runs import Checkpoint, CheckpointError
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import Table
from planted import planted_result
from watched import D, Watched, smooth, table

BACKGROUND, ROWS = table(16, 1), table(6, 2)
pytestmark = pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")


def explain(folder, model=smooth, rows=ROWS, background=BACKGROUND, call=(), **settings):
    explainer = shap.Explainer(model, background, **{"algorithm": "gemfix"} | settings)
    return explainer(rows, **{"max_evals": 40, "checkpoint": folder} | dict(call))


def failing_on(row, failure):
    def model(x):
        if (x[:, 0] == row[0]).any():
            raise failure
        return smooth(x)

    return model


def assert_same(found, expected):
    for field in ("values", "base_values", "error_std"):
        assert_array_equal(getattr(found, field), getattr(expected, field))
    assert found[0].result.context == expected[0].result.context
    assert dict(found[0].interactions) == pytest.approx(expected[0].interactions)
    assert_allclose(found[0].interaction_values, expected[0].interaction_values, atol=1e-9)


@pytest.fixture
def solved(monkeypatch):
    """The first cell of each row that GEM-FIX solves in this process."""
    cells, solve = [], gf.GemFix.solve

    def noting(backend, game):
        cells.append(game.example.data[0, 0])
        return solve(backend, game)

    monkeypatch.setattr(gf.GemFix, "solve", noting)
    return cells


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    explain(folder, rows=ROWS[:2])
    return folder


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_resumed_run_is_the_same_and_repeats_nothing(tmp_path, solved, failure):
    with pytest.raises(failure):
        explain(tmp_path / "new" / "folder", failing_on(ROWS[4], failure))
    solved.clear()
    resumed = explain(tmp_path / "new" / "folder")
    assert solved == ROWS[4:, 0].tolist()
    assert_same(resumed, explain(None))


def test_a_killed_process_is_resumed_by_another(tmp_path, solved):
    script = f"""if True:
        import pathlib, gemfix_plugins as gf, watched as w
        from gemfix_plugins.tabular.table import Table
        from gemfix_plugins.tabular.games import TableGames
        from gemfix_plugins.runs import Checkpoint

        folder, rows, backend = pathlib.Path({str(tmp_path)!r}), w.table(6, 2), gf.GemFix(budget=40)
        model = w.Watched(folder, fatal=rows[3, 0])
        model.spared = None
        games = TableGames(Table(model, w.table(16, 1)), rows)
        kept = Checkpoint(folder, backend, dict(), games.rows.to_frame().astype(str))
        backend.solve_all(games, checkpoint=kept)
    """
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1"}
    ended = subprocess.run([sys.executable, "-c", script], env=os.environ | paths, check=False)
    assert ended.returncode == -signal.SIGKILL
    backend, games = gf.GemFix(budget=40), TableGames(Table(smooth, BACKGROUND), ROWS)
    kept = Checkpoint(tmp_path, backend, {}, games.rows.to_frame().astype(str))
    resumed = backend.solve_all(games, checkpoint=kept)
    assert solved == ROWS[3:, 0].tolist()
    assert_array_equal(resumed.values, backend.solve_all(games).values)


def test_a_killed_worker_is_resumed_with_any_number_of_workers(tmp_path, solved):
    with pytest.raises(RuntimeError, match="terminated"):
        explain(tmp_path, Watched(tmp_path, fatal=ROWS[5, 0]), call={"n_jobs": 2})
    kept = len(list(tmp_path.glob("*.checkpoint")))
    resumed = explain(tmp_path)
    assert len(solved) == len(ROWS) - kept < len(ROWS)
    assert_same(resumed, explain(None))


def test_gbex_keeps_its_fit(tmp_path, monkeypatch):
    rows = table(320, 3)
    run = {"rows": rows, "background": table(200, 1), "algorithm": gf.GBEx(extra_rows=200)}
    expected = explain(None, **run)
    explain(tmp_path, **run)
    next(tmp_path.glob("predictions-*")).unlink()
    monkeypatch.setattr("gemfix_plugins.gbex.explaining.tables.train", pytest.fail)
    assert_same(explain(tmp_path, **run), expected)
    assert_allclose(explain(tmp_path, **run | {"rows": rows[::-1]}).values[::-1], expected.values)
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(tmp_path, lambda x: smooth(x) + 1, **run)


def test_a_fitted_surrogate_keeps_its_work_on_residuals(tmp_path):
    rows, model = 2 * table(320, 3), Watched(tmp_path)
    surrogate = gf.GBEx(extra_rows=200).fit(table(50, 1), model)
    expected = surrogate.explain_all(rows, checkpoint=tmp_path)
    assert expected.stacked("confirmations").any()
    (tmp_path / "calls").unlink()
    assert_array_equal(surrogate.explain_all(rows, checkpoint=tmp_path).values, expected.values)
    assert model.read("calls")[1].sum() == len(rows) + expected[0].context.setup_rows
    with pytest.raises(CheckpointError, match="rows"):
        surrogate.explain_all(rows[::-1], checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="surrogate"):
        surrogate.fit(table(50, 2), model).explain_all(rows, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"background": BACKGROUND[::-1]}, "background"),
        ({"model": lambda x: 1.0001 * smooth(x)}, "model's answers"),
        ({"model": lambda x: smooth(x)[:, None] * [1, 1]}, "model's answers"),
        ({"link": np.arctan}, "link"),
        ({"seed": 1}, "seed"),
        ({"model": lambda x: 1.0001 * smooth(x), "call": {"max_evals": 80}}, "model's answers"),
        ({"call": {"outputs": 0}}, "outputs"),
        ({"algorithm": "gbex"}, "algorithm"),
        ({"algorithm": gf.GemFix(kernel="paper")}, "kernel"),
        ({"groups": {"first two": [0, 1]}}, "groups"),
        ({"feature_names": list("abcdefghijkl")}, "feature_names"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(finished, change, named):
    before = {path: path.read_bytes() for path in finished.iterdir()}
    with pytest.raises(CheckpointError, match=f"differs in: .*{named}"):
        explain(finished, **{"rows": ROWS[:2]} | change)
    assert {path: path.read_bytes() for path in finished.iterdir()} == before


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_one_link_of_the_users_own_is_told_from_another(tmp_path, algorithm):
    run = partial(explain, tmp_path, lambda x: 4 + smooth(x), ROWS[:1], algorithm=algorithm)
    assert_array_equal(run(link=math.log).values, run(link=lambda y: math.log(y)).values)
    with pytest.raises(CheckpointError, match="differs in: link"):
        run(link=math.sqrt)


def test_an_imputer_that_does_not_pickle_is_known_by_its_attributes(tmp_path):
    class Shrink(gf.Imputer):
        def __init__(self, factor):
            self.factor, self.choose = factor, lambda *parts: np.where(*parts)

        def impute(self, example, coalitions, draws):
            return self.choose(coalitions, example, self.factor * example)

    run = partial(explain, tmp_path, smooth, ROWS[:1])
    assert_same(run(Shrink(0.5)), run(Shrink(0.5)))
    with pytest.raises(CheckpointError, match="differs in: background"):
        run(Shrink(0.50001))


def test_rows_are_known_by_their_contents(tmp_path, solved):
    explain(tmp_path, rows=ROWS[:3])
    solved.clear()
    rows = np.vstack([ROWS[4], ROWS[2], ROWS[1] + 1e-12 * np.eye(D)[3], ROWS[0]])
    found = explain(tmp_path, rows=rows)
    assert solved == [ROWS[4, 0], ROWS[1, 0]]
    assert_array_equal(found.values, explain(None, rows=rows).values)


def test_models_that_agree_on_the_row_and_the_background_are_told_apart(tmp_path):
    ends = {"rows": np.ones((1, 3)), "background": np.zeros((1, 3))}
    explain(tmp_path, lambda x: x @ [1, 2, 3], **ends)
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(tmp_path, lambda x: x @ [3, 1, 2], **ends)


def test_a_model_that_changed_on_one_row_is_refused(tmp_path):
    explain(tmp_path)
    for row in ROWS:
        with pytest.raises(CheckpointError, match="model's answers"):
            explain(tmp_path, lambda x, row=row: smooth(x) + (x == row).all(1))


def stepped(threshold, beside=0.0):
    return lambda x: np.c_[10 * (x[:, 0] > threshold) + x[:, 1], beside * (1 + x[:, 1])]


@pytest.mark.parametrize("beside", [0, 1e7])
@pytest.mark.parametrize(("algorithm", "n_background"), [("gemfix", 1), ("gbex", 1), ("gbex", 60)])
def test_a_change_on_any_explained_row_is_noticed(tmp_path, algorithm, n_background, beside):
    rows = np.ones((512, 2))
    rows[1, 0] = 1.95
    background = np.random.default_rng(0).random((n_background, 2))
    run = {"rows": rows, "background": background, "algorithm": algorithm}
    with pytest.raises(KeyboardInterrupt) if n_background == 1 else nullcontext():
        rows[4, 0] = 1.5
        explain(tmp_path, interrupted(stepped(2, beside), n_background == 1), **run)
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(tmp_path, stepped(1.9, beside), **run)


def interrupted(model, at_all):
    def until_the_fifth_row(x):
        if at_all and (x[:, 0] == 1.5).any():
            raise KeyboardInterrupt
        return model(x)

    return until_the_fifth_row


@pytest.mark.parametrize("algorithm", ["gemfix", gf.GBEx(extra_rows=100)])
@pytest.mark.parametrize("n_background", [100, 5000])
def test_a_change_on_a_hundredth_of_the_background_is_noticed(tmp_path, algorithm, n_background):
    background = np.random.default_rng(0).random((n_background, 2))
    run = {"rows": np.zeros((1, 2)), "background": background, "algorithm": algorithm}
    explain(tmp_path, stepped(1, 1e7), **run)
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(tmp_path, stepped(np.quantile(background[:, 0], 0.99), 1e7), **run)


def test_what_changes_no_result_is_no_difference(tmp_path):
    background, rows = (pd.DataFrame(x).add_prefix("x") for x in (BACKGROUND, ROWS[:2]))
    first = explain(tmp_path, rows=rows, background=background)
    rows = rows.iloc[:, ::-1].set_axis([7, 8])
    assert_same(explain(tmp_path, smooth, rows, background, call={"batch_size": 3}), first)


@pytest.mark.filterwarnings("ignore:The model gives different outputs")
def test_a_random_model_is_known_again(tmp_path):
    rng = np.random.default_rng(0)
    run = {"model": lambda x: smooth(x) + rng.normal(size=len(x)), "rows": ROWS[:2]}
    assert_array_equal(explain(tmp_path, **run).values, explain(tmp_path, **run).values)


def test_texts_are_resumed_and_another_masker_is_refused(tmp_path):
    def run(mask_token):
        masker = shap.maskers.Text(r"\W", mask_token=mask_token)
        return explain(tmp_path, np.char.str_len, ["not bad at all", "good"], masker)

    assert run("_")[0].values.tolist() == run("_")[0].values.tolist()
    with pytest.raises(CheckpointError, match="model's answers"):
        run("[MASK]")


def test_a_full_disk_keeps_the_finished_rows(tmp_path, monkeypatch, solved):
    def fsync(descriptor):
        if len(solved) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        explain(tmp_path, rows=ROWS[:3])
    assert sorted(path.suffix for path in tmp_path.iterdir()) == 2 * [".checkpoint"] + 3 * [
        ".journal"
    ]
    explain(tmp_path, rows=ROWS[:3])
    assert solved[3:] == [ROWS[2, 0]]


def test_a_damaged_file_is_named_and_can_be_deleted(tmp_path):
    expected = explain(tmp_path, rows=ROWS[:2])
    path = max(tmp_path.glob("*.checkpoint"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FileFormatError, match=f"{path.name}.*Delete it"):
        explain(tmp_path, rows=ROWS[:2])
    path.unlink()
    assert_same(explain(tmp_path, rows=ROWS[:2]), expected)


def test_what_a_kill_during_a_write_leaves_is_cleared(tmp_path):
    script = f"""if True:
        import os, gemfix_plugins.files
        with gemfix_plugins.files.replacing({str(tmp_path / "rows-0-0.checkpoint")!r}):
            os._exit(1)
    """
    subprocess.run([sys.executable, "-c", script], check=False)
    assert len(os.listdir(tmp_path)) == 1
    (tmp_path / ".notes.tmp").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    explain(tmp_path, rows=ROWS[:1])
    assert [path.name for path in tmp_path.glob(".*")] == [".notes.tmp"]


def test_a_file_that_another_call_is_writing_is_spared(tmp_path):
    with replacing(tmp_path / "theirs") as file:
        file.write(b"whole")
        Checkpoint(tmp_path, gf.GemFix(), {})
    assert (tmp_path / "theirs").read_bytes() == b"whole"


def test_the_hidden_files_of_macos_are_no_damage(tmp_path, solved):
    explain(tmp_path, rows=ROWS[:1])
    (tmp_path / "._rows-0-0.checkpoint").write_bytes(b"\0\5\26\7")
    explain(tmp_path, rows=ROWS[:1])
    assert len(solved) == 1


def test_a_strangers_fit_is_kept(tmp_path):
    known = planted_result([1.0] * D, {(0, 1): 2.0})

    class Fit:
        game, terms = known.fits[0].game, known.fits[0].terms

    class Stranger(gf.Backend):
        def solve(self, game):
            return replace(known, fits=(Fit(),))

    for _ in range(2):
        assert explain(tmp_path, algorithm=Stranger())[0].interactions == {(0, 1): 2}
