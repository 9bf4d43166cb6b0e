import math
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
from gemfix_plugins.runs import CheckpointError
from planted import planted_result
from watched import D, Metered, Watched, smooth, table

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
        own, other = (np.asarray(getattr(each, field), float) for each in (found, expected))
        assert_allclose(own, other, atol=1e-12, rtol=0)
    assert found[0].result.context == expected[0].result.context
    assert dict(found[0].interactions) == pytest.approx(expected[0].interactions)
    assert_allclose(found[0].interaction_values, expected[0].interaction_values, atol=1e-9)


def paid_for(folder, rows=ROWS, **options):
    """The explanation, and the positions of the rows that cost more than their checks."""
    firsts = []

    def model(x):
        firsts.append(x[:, 0])
        return smooth(x)

    found = explain(folder, model, rows, **options)
    counts = (np.concatenate(firsts) == rows[:, :1]).sum(1)  # half of a row's inputs have its cell
    return found, np.flatnonzero(counts > 40 * len(BACKGROUND) / 4).tolist()


def in_another_process(script):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, env=os.environ | paths, check=False, capture_output=True)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    explain(folder, rows=ROWS[:2])
    return folder


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_resumed_run_is_the_same_and_repeats_nothing(tmp_path, failure):
    with pytest.raises(failure):
        explain(tmp_path / "new" / "folder", failing_on(ROWS[4], failure))
    resumed, paid = paid_for(tmp_path / "new" / "folder")
    assert paid == [4, 5]
    assert_same(resumed, explain(None))


def test_a_killed_process_is_resumed_by_another(tmp_path):
    ended = in_another_process(f"""
        import pathlib, shap, gemfix_plugins, watched as w

        folder, rows = pathlib.Path({str(tmp_path)!r}), w.table(6, 2)
        model = w.Watched(folder, fatal=rows[3, 0])
        model.spared = None
        explainer = shap.Explainer(model, w.table(16, 1), algorithm="gemfix")
        explainer(rows, max_evals=40, checkpoint=folder)
    """)
    assert ended.returncode == -signal.SIGKILL
    resumed, paid = paid_for(tmp_path)
    assert paid == [3, 4, 5]
    assert_same(resumed, explain(None))


def test_a_killed_worker_is_resumed_with_any_number_of_workers(tmp_path):
    with pytest.raises(RuntimeError, match="terminated"):
        explain(tmp_path, Watched(tmp_path, fatal=ROWS[5, 0]), call={"n_jobs": 2})
    resumed, paid = paid_for(tmp_path)
    assert paid[-1] == 5 and len(paid) <= 2  # the other worker dies with it, in any of its rows
    assert_same(resumed, explain(None))


@pytest.mark.parametrize("n_background", [1, 16, 150])
def test_no_moment_of_interruption_changes_a_result_or_its_setup_rows(tmp_path, n_background):
    run = partial(explain, rows=ROWS[:2], background=table(n_background, 1))
    model, earlier = Metered(smooth), tmp_path / "earlier"
    run(earlier, call={"max_evals": 20})
    expected = run(shutil.copytree(earlier, tmp_path / "whole"), model)
    for at, moment in enumerate(np.linspace(1, model.spent(), 12)):
        folder = shutil.copytree(earlier, tmp_path / str(at))
        with pytest.raises(KeyboardInterrupt):
            run(folder, Metered(smooth, fails_at=moment, failure=KeyboardInterrupt))
        assert_same(run(folder), expected)


def test_gbex_fits_again_without_asking_again(tmp_path):
    rows, model = table(320, 3), Metered(smooth)
    run = {"rows": rows, "background": table(3000, 1), "algorithm": gf.GBEx(extra_rows=20_000)}
    expected, cost = explain(None, model, **run), model.spent()
    explain(tmp_path, **run)
    assert_same(explain(tmp_path, model, **run), expected)
    assert model.spent() < cost / 4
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
    checks = model.read("calls")[1].sum() - len(rows) - expected[0].context.setup_rows
    assert checks < expected.stacked("confirmations").sum() / 10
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


def test_rows_are_known_by_their_contents(tmp_path):
    explain(tmp_path, rows=ROWS[:3])
    rows = np.vstack([ROWS[4], ROWS[2], ROWS[1] + 1e-12 * np.eye(D)[3], ROWS[0]])
    found, paid = paid_for(tmp_path, rows)
    assert paid == [0, 2]
    assert_allclose(found.values, explain(None, rows=rows).values, atol=1e-12, rtol=0)


@pytest.mark.parametrize("cell", [0.5, np.nan])
def test_a_further_row_with_a_fraction_or_a_gap_costs_only_its_own(tmp_path, cell):
    background, rows = (pd.DataFrame(x).astype({0: int}) for x in (BACKGROUND, ROWS))
    model = Metered(lambda frame: smooth(frame.fillna(0)))
    explain(tmp_path, model, rows, background)
    cost, further = model.spent(), pd.DataFrame([[cell] * D])
    explain(tmp_path, model, pd.concat([rows, further]), background)
    assert model.spent() < cost / 2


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
@pytest.mark.parametrize("n_background", [1, 16, 150])
def test_a_random_model_is_known_again(tmp_path, n_background):
    rng = np.random.default_rng(0)
    run = {"model": lambda x: smooth(x) + rng.normal(size=len(x)), "rows": ROWS[:2]}
    first, again = (explain(tmp_path, **run, background=table(n_background, 1)) for _ in range(2))
    assert_array_equal(again.values, first.values)
    assert_array_equal(again.error_std, first.error_std)


def test_texts_are_resumed_and_another_masker_is_refused(tmp_path):
    def run(mask_token):
        masker = shap.maskers.Text(r"\W", mask_token=mask_token)
        return explain(tmp_path, np.char.str_len, ["not bad at all", "good"], masker)

    assert run("_")[0].values.tolist() == run("_")[0].values.tolist()
    with pytest.raises(CheckpointError, match="model's answers"):
        run("[MASK]")


@pytest.mark.parametrize("killed", [False, True], ids=["fails", "is killed"])
def test_a_write_past_the_disks_end_loses_nothing_before_it(tmp_path, killed):
    ended = in_another_process(f"""
        import resource, signal, shap, gemfix_plugins, watched as w

        explainer = shap.Explainer(w.smooth, w.table(16, 1), algorithm="gemfix")
        explainer(w.table(1, 2), max_evals=40)  # imports what it needs
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (58_000, 58_000))
        explainer(w.table(6, 2), max_evals=40, checkpoint={str(tmp_path)!r})
    """)
    assert ended.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or b"OSError: Cannot use the checkpoint" in ended.stderr
    resumed, paid = paid_for(tmp_path)
    assert paid in ([2, 3, 4, 5], [3, 4, 5], [4, 5])  # by how SQLite fills its pages
    assert_same(resumed, explain(None))


def test_other_files_in_the_folder_are_left_alone(tmp_path):
    others = {tmp_path / name: b"\0\5\26\7" for name in ("._evaluations.sqlite", "notes.txt")}
    for path, contents in others.items():
        path.write_bytes(contents)
    explain(tmp_path, rows=ROWS[:1])
    assert paid_for(tmp_path, ROWS[:1])[1] == []
    assert {path: path.read_bytes() for path in others} == others


def test_a_strangers_fit_is_kept(tmp_path):
    known = planted_result([1.0] * D, {(0, 1): 2.0})

    class Fit:
        game, terms = known.fits[0].game, known.fits[0].terms

    class Stranger(gf.Backend):
        def solve(self, game):
            return replace(known, fits=(Fit(),))

    for _ in range(2):
        assert explain(tmp_path, algorithm=Stranger())[0].interactions == {(0, 1): 2}
