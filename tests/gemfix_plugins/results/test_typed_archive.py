import json
import zipfile

import numpy as np
import pytest

import gemfix_plugins as gf
from gemfix_plugins.results import archive
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import Table
from watched import smooth, table


def round_trip(folder, state):
    archive.write(folder / "piece", "k", state, typed=True)
    return archive.read(folder / "piece", typed=True)[1]


@pytest.mark.parametrize(
    ("backend", "n_background"),
    [
        (gf.GemFix(budget=4096), 1),
        (gf.GemFix(budget=64), 1),
        (gf.GemFix(budget=32), 200),
        (gf.GemFix(budget=64, confirm=True), 1),
        (gf.GemFix(budget=64, kernel="paper"), 1),
        (gf.GBEx(), 1),
    ],
)
@pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")
def test_every_kind_of_result_comes_back(tmp_path, backend, n_background):
    def model(x):
        return np.c_[smooth(x), x[:, 0] * x[:, 1]]

    result = backend.solve(TableGames(Table(model, table(n_background, 0)), table(1, 1))[0])
    restored = round_trip(tmp_path, result)
    assert list(map(type, restored.fits)) == list(map(type, result.fits))  # no search was forced
    assert (restored.names, restored.context) == (result.names, result.context)
    np.testing.assert_array_equal(restored.std, result.std)
    np.testing.assert_allclose(restored.output(1).pairwise, result.output(1).pairwise, atol=1e-9)
    assert dict(restored.output(1).interactions) == pytest.approx(result.output(1).interactions)


def test_what_was_shared_stays_shared(tmp_path):
    array = np.arange(3)
    first, second = round_trip(tmp_path, [(array, 1), {"again": array}])
    assert first[0] is second["again"]


@pytest.mark.parametrize("kind", ["builtins:dict", "gemfix_plugins.loading:load"])
def test_only_records_are_built(tmp_path, kind):
    manifest = {"format": archive.FORMAT, "version": 1, "kind": "k"}
    with zipfile.ZipFile(tmp_path / "piece", "w") as file:
        file.writestr(
            "manifest.json", json.dumps(manifest | {"state": {"$type": kind, "fields": {}}})
        )
    with pytest.raises(ValueError, match="not one of this package's records"):
        archive.read(tmp_path / "piece", typed=True)
