"""Checkpoints outlive the release that wrote them, and say when they are damaged."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth
from gemfix_plugins.results.archive import FileFormatError
from gemfix_plugins.runs import CheckpointError
from watched import Metered

HERE, NAMES = Path(__file__).parent, list("abcdefghij")
BACKGROUND = np.array([[0.0, 1, 0], [2, 1, 4]])


def game(coalitions):
    return np.sqrt(coalitions @ np.arange(1.0, 11))


def model(x):
    return x[:, 0] * x[:, 2] + x[:, 1]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(HERE / "release_0_3_0", tmp_path / "old")


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(HERE / "version_1", tmp_path / "version_1")


@pytest.mark.parametrize(
    ("name", "count", "names"), [("finished", 24, tuple(NAMES)), ("interrupted", 18, None)]
)
def test_an_old_folder_gives_its_evaluations_and_stays_as_it_is(old, name, count, names):
    before = contents(old)
    (stored,) = gf.load(old / name)
    assert stored.names == names and len(np.unique(stored.coalitions, axis=0)) == count
    assert_allclose(stored.values, game(stored.coalitions))
    with pytest.raises(CheckpointError, match=r"release 0\.3\.0.*resume="):
        gf.GemFix().explain_game(game, 10, names=NAMES, checkpoint=old / name)

    for earlier in (old / name, [stored], stored):
        found = gf.GemFix(budget=64).explain_game(
            metered := Metered(game), 10, names=NAMES, resume=earlier
        )
        assert metered.spent() == 64 - count + found.context.setup_rows < 64
        assert truth.relative_error(found.values, truth.shapley(game, 10)) < 0.05
    assert contents(old) == before


def test_an_old_row_is_read_up_to_where_a_kill_cut_it(old):
    (journal,) = (old / "interrupted").glob("*.journal")
    whole, counts = journal.read_bytes(), []
    for size in range(0, len(whole), 97):
        journal.write_bytes(whole[:size])
        for stored in gf.load(journal.parent):
            assert_allclose(stored.values, game(stored.coalitions))
            counts.append(len(stored.values))
    assert counts == sorted(counts) and len(set(counts)) > 1
    journal.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(FileFormatError, match=f"{journal.name}.*damaged"):
        gf.load(journal.parent)


def test_an_old_result_without_its_journal_gives_its_samples(old):
    next((old / "finished").glob("*.journal")).unlink()
    ((coalitions, values),) = (stored.samples for stored in gf.load(old / "finished"))
    assert len(values) == 24
    assert_allclose(values, game(coalitions))


@pytest.mark.parametrize("is_old", [True, False])
def test_a_rows_evaluations_name_their_background_rows(old, tmp_path, is_old):
    row, folder = np.array([3.0, 1, 5]), old / "table" if is_old else tmp_path / "new"
    if not is_old:
        shap.Explainer(model, BACKGROUND, algorithm="gemfix")(row, checkpoint=folder)
    (stored,) = gf.load(folder)
    assert stored.names == (0, 2) and stored.samples is None and len(stored.values) == 7
    present = np.insert(stored.coalitions, 1, True, axis=1)
    assert_allclose(stored.values, model(np.where(present, row, BACKGROUND[stored.draws])))
    with pytest.raises(ValueError, match="holds no samples"):
        gf.GemFix().explain_game(game, 2, resume=folder)


@pytest.mark.parametrize("is_old", [True, False])
def test_the_loss_gives_each_rows_mean_outputs(old, tmp_path, is_old):
    X, folder = np.array([[3.0, 2, 5], [1, 0, 1]]), old / "loss" if is_old else tmp_path / "new"
    if not is_old:
        gf.GemFix().explain_loss(model, X, [1, 2], background=BACKGROUND, checkpoint=folder)
    (stored,) = gf.load(folder)
    for example in (0, 1):
        own = stored.examples == example
        means = [truth.tabular_game(model, x, BACKGROUND)(stored.coalitions[own]) for x in X]
        assert own.sum() == 6 and any(np.allclose(stored.values[own, 0], mean) for mean in means)


def test_a_game_of_version_1_is_resumed(version_1):
    (stored,) = gf.load(version_1 / "game")
    found = gf.GemFix(budget=48).explain_game(
        metered := Metered(game), 10, names=NAMES, checkpoint=version_1 / "game"
    )
    assert metered.spent() == 24 + found.context.setup_rows < 48
    assert set(map(bytes, stored.coalitions)) < set(map(bytes, found.samples.coalitions))


def test_a_table_of_version_1_is_resumed(version_1):
    background = pd.DataFrame(np.arange(32.0).reshape(4, 8) % 5).add_prefix("x")
    metered = Metered(lambda frame: np.sqrt(frame.sum(axis=1)))
    explainer = shap.Explainer(metered, background, algorithm="gemfix")
    found = explainer(background[:1] + 5, checkpoint=version_1 / "table")
    assert metered.spent() < 4 * 2**8 / 8
    assert_allclose(found.values, explainer(background[:1] + 5).values)


def test_a_setting_of_a_later_release_is_no_difference(version_1):
    (backend := gf.GemFix(budget=24)).new_setting = 1
    backend.explain_game(metered := Metered(game), 10, names=NAMES, checkpoint=version_1 / "game")
    assert metered.spent() < 24


def test_a_newer_format_is_refused_and_left_alone(version_1):
    with closing(sqlite3.connect(version_1 / "game" / "evaluations.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = contents(version_1)
    with pytest.raises(FileFormatError, match=r"version 2.*upgrade"):
        gf.load(version_1 / "game")
    with pytest.raises(FileFormatError, match=r"version 2.*upgrade"):
        gf.GemFix().explain_game(game, 10, checkpoint=version_1 / "game")
    assert contents(version_1) == before


@pytest.mark.parametrize("damage", ["cut", "overwritten", "one bit"])
def test_a_damaged_file_is_named_and_can_be_deleted(tmp_path, damage):
    def explain():
        return gf.GemFix(budget=24).explain_game(game, 10, checkpoint=tmp_path)

    expected, (path,) = explain(), tmp_path.iterdir()
    whole, value = path.read_bytes(), expected.samples.values[5].tobytes()
    flipped = whole.replace(value, bytes([value[0] ^ 1]) + value[1:])
    path.write_bytes({"cut": whole[:5000], "overwritten": b"?" * 5000, "one bit": flipped}[damage])
    with pytest.raises(FileFormatError, match=f"{path.name}.*Delete it"):
        explain()
    path.unlink()
    assert_array_equal(explain().values, expected.values)


def test_a_folder_without_a_checkpoint_is_named(tmp_path):
    with pytest.raises(FileFormatError, match="holds no checkpoint"):
        gf.load(tmp_path)
    assert not contents(tmp_path)
