"""``explain_game`` on games whose every evaluation costs."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth
from gemfix_plugins import progress
from gemfix_plugins.runs import CheckpointError
from toy_games import network
from watched import Metered

D = 13
CHECK = 64 // 4 + 2  # of 64 evaluations a quarter is asked again, and the two ends
GAME = network(D)
pytestmark = pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")


def explain(budget, game=GAME, d=D, settings=(), **options):
    return gf.GemFix(budget=budget, **dict(settings)).explain_game(game, d, **options)


@pytest.fixture(scope="module")
def rough():
    return explain(64)


@pytest.mark.parametrize("d", [D, 70])
@pytest.mark.parametrize("via", ["result", "file", "checkpoint"])
def test_doubling_the_budget_costs_the_difference(tmp_path, via, d):
    game = Metered(network(d))
    kept = {"checkpoint": tmp_path} if via == "checkpoint" else {}
    first = explain(128, game, d, **kept)
    assert game.spent() == 128
    if via == "file":
        first.save(first := tmp_path / "first.gemfix")
    second = explain(256, game, d, **kept or {"resume": first})
    assert second.evaluations == 256 and game.spent() == 128 + second.context.setup_rows <= 128 + 26
    assert_allclose(second.samples.values, network(d)(second.samples.coalitions))


def test_a_resumed_run_is_as_good_as_a_fresh_one():
    errors = np.zeros(2)
    for seed in range(8):
        game, settings = network(D, seed), {"seed": seed}
        resumed = explain(128, game, D, settings, resume=explain(64, game, D, settings))
        found = [resumed.values, explain(128, game, D, settings).values]
        errors += [truth.relative_error(values, truth.shapley(game, D)) for values in found]
    assert errors[0] < 1.3 * errors[1]


def test_the_budget_counts_the_earlier_evaluations(rough):
    game = Metered(GAME)
    assert explain(64, game, resume=rough).evaluations == 64
    assert game.spent() == CHECK
    with pytest.raises(ValueError, match="For 32 more, pass budget=96"):
        explain(32, game, resume=rough)
    assert game.spent() == 0


def test_a_default_budget_drops_no_evaluation():
    coalitions = truth.coalitions(D)[:: 2**D // 800]
    given = gf.GemFix().explain_samples(coalitions, GAME(coalitions))
    assert explain(None, resume=given).evaluations == len(coalitions) + 1  # it lacks the full one


def test_a_smaller_budget_is_free_from_a_checkpoint(tmp_path):
    explain(96, checkpoint=tmp_path)
    found = explain(49, game := Metered(GAME), checkpoint=tmp_path)
    assert found.evaluations == 48 and game.spent() == found.context.setup_rows <= 26


def test_a_budget_that_now_covers_the_game_is_exact():
    game = Metered(network(7))
    first = explain(64, game, 7)
    game.spent()
    whole = explain(1000, game, 7, resume=first)
    assert whole.exact and 64 < game.spent() <= 64 + whole.context.setup_rows <= 64 + CHECK + 5
    assert_allclose(whole.values, truth.shapley(network(7), 7))


def test_a_tolerance_goes_on_from_what_is_known():
    first = explain(300)
    found = explain(None, game := Metered(GAME), D, {"tolerance": 0.1}, resume=first)
    assert found.converged and found.evaluations == 300
    assert game.spent() <= found.context.setup_rows


def test_confirmations_are_no_part_of_a_later_design(tmp_path):
    first = explain(64, settings={"confirm": True}, checkpoint=tmp_path)
    assert first.confirmations
    later, expected = explain(96, checkpoint=tmp_path), explain(96, resume=first)
    assert_array_equal(later.samples.coalitions, expected.samples.coalitions)


class Ladder(gf.Backend):
    """Adds the players in their order."""

    def solve(self, game):
        values = game(np.tri(game.n_players + 1, game.n_players, -1, bool))
        changes = np.diff(values, axis=0)
        return game.result(values=changes, base_value=values[0], evaluations=len(values))


@pytest.mark.parametrize("backend", [gf.GemFix(), gf.GemFix(kernel="paper"), gf.GBEx()])
def test_each_back_end_resumes_several_outputs(backend):
    game = Metered(lambda z: np.c_[GAME(z), z[:, 0] & z[:, 1]])
    first = backend.using(budget=40).explain_game(game, D)
    game.spent()
    second = backend.using(budget=64).explain_game(game, D, resume=first)
    assert (game.spent(), second.evaluations) == (24 + second.context.setup_rows, 64)
    assert_allclose(second.samples.values, game(second.samples.coalitions))


def test_a_strangers_back_end_gets_what_is_known():
    first = Ladder().explain_game(GAME, D)
    again = Ladder().explain_game(game := Metered(GAME), D, resume=first)
    assert_array_equal(again.values, first.values)
    assert game.spent() <= again.context.setup_rows <= D + 6  # each step parts one pair


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d": D + 1}, "13 players with 14"),
        ({"names": list("abcdefghijklm")}, "player 0 is 0, not 'a'"),
        ({"game": lambda z: 1.001 * GAME(z)}, "no longer answers as it did: it gave"),
        ({"game": lambda z: GAME(z[:, ::-1])}, "no longer answers"),
        ({"game": lambda z: np.c_[GAME(z), GAME(z)]}, "1 output.*now gives 2"),
    ],
)
def test_another_game_is_refused_after_few_evaluations(rough, change, message):
    game = Metered(change.get("game", GAME))
    with pytest.raises(ValueError, match=message):
        explain(128, resume=rough, **change | {"game": game})
    assert game.spent() <= 2 * CHECK


@pytest.mark.parametrize("seed", range(5))
def test_one_vote_is_told_from_another(tmp_path, seed):
    first, second = np.random.default_rng(seed).random((2, 8))
    kept = explain(256, lambda z: z @ first > first.sum() / 2, 8, checkpoint=tmp_path)
    for earlier in ({"checkpoint": tmp_path}, {"resume": kept}):
        with pytest.raises(ValueError, match="answers"):
            explain(256, lambda z: z @ second > second.sum() / 2, 8, **earlier)
    same = Metered(lambda z: z @ first > first.sum() / 2)
    assert explain(256, same, 8, resume=kept).exact and same.spent() <= 256 // 8 + 8


def test_what_cannot_be_resumed_is_named(rough, tmp_path):
    with pytest.raises(ValueError, match="holds no samples"):
        explain(128, resume=replace(rough, recorded=None))
    gf.Results([rough]).save(tmp_path / "many")
    for several in (gf.Results([rough]), tmp_path / "many"):
        with pytest.raises(TypeError, match="one Result"):
            explain(128, resume=several)


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_game_is_known_again_and_told_from_another(seed):
    rng = np.random.default_rng(seed)
    game = Metered(lambda z: GAME(z) + rng.normal(0, 0.02, len(z)))
    first = explain(16, game)
    game.spent()
    second = explain(24, game, resume=first)
    assert game.spent() == 8 + second.context.setup_rows <= 8 + 16 + 4 * 8
    assert set(first.samples.values) < set(second.samples.values)
    with pytest.raises(ValueError, match="no longer answers"):
        explain(24, lambda z: game(z) + 1, resume=first)


def test_threads_and_batches_change_nothing(rough):
    with joblib.parallel_config("threading"):
        found = explain(64, n_jobs=2, batch_size=3)
    assert_array_equal(found.samples.coalitions, rough.samples.coalitions)
    assert_allclose(found.values, rough.values, atol=1e-9, rtol=0)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_an_exception_loses_no_finished_batch(tmp_path, rough, n_jobs):
    game, options = Metered(GAME, fails_at=40), {"checkpoint": tmp_path, "batch_size": 2}
    with joblib.parallel_config("threading"), pytest.raises(ConnectionError):
        explain(64, game, n_jobs=n_jobs, **options)
    assert 38 <= (paid := game.spent()) < 60
    found = explain(64, game, **options)
    assert 64 < paid + game.spent() <= 64 + CHECK and found.context == rough.context
    assert_allclose(found.values, rough.values, atol=1e-9, rtol=0)


def test_a_kill_while_extending_loses_no_finished_batch(tmp_path, rough):
    script = f"""if True:
        import os, signal, gemfix_plugins as gf, toy_games

        def game(coalitions, counts=[]):
            counts.append(len(coalitions))
            if sum(counts) > 64 + {CHECK} + 16:
                os.kill(os.getpid(), signal.SIGKILL)
            print(len(coalitions), flush=True)
            return toy_games.network({D})(coalitions)

        for budget in (64, 128):
            gf.GemFix(budget=budget).explain_game(game, {D}, checkpoint={str(tmp_path)!r})
    """
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, env=os.environ | paths, check=False, capture_output=True)
    assert ended.returncode == -signal.SIGKILL
    found = explain(128, game := Metered(GAME), checkpoint=tmp_path)
    assert 128 < sum(map(int, ended.stdout.split())) + game.spent() <= 128 + 2 * CHECK + 4
    whole = [explain(budget, checkpoint=tmp_path / "whole") for budget in (64, 128)]
    assert found.context == whole[1].context
    assert_allclose(found.values, explain(128, resume=rough).values, atol=1e-9, rtol=0)


def test_a_checkpoint_keeps_a_resumed_results_evaluations(tmp_path, rough):
    game = Metered(GAME, fails_at=CHECK + 16)
    with pytest.raises(ConnectionError):
        explain(96, game, resume=rough, checkpoint=tmp_path)
    found = explain(96, game, resume=rough, checkpoint=tmp_path)
    assert 32 < game.spent() <= 32 + 2 * CHECK + 4
    assert_allclose(found.values, explain(96, resume=rough).values, atol=1e-9, rtol=0)
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(128, lambda z: GAME(z) + 1, checkpoint=tmp_path)


def test_the_bar_counts_evaluations(monkeypatch, capsys, rough):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    explain(32)
    assert not capsys.readouterr().err
    explain(80, progress=True, resume=rough)
    assert "80/80" in capsys.readouterr().err


@pytest.mark.parametrize("setting", ["batch_size", "n_jobs"])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{setting} must be"):
        explain(64, pytest.fail, **{setting: 0})
