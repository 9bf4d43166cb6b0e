import numpy as np
import pytest

import truth

torch = pytest.importorskip("torch")

from gemfix_captum.games import pose  # noqa: E402

OPTIONS = dict.fromkeys(
    ["target", "additional_forward_args", "feature_mask", "feature_names", "perturb_func"]
) | {"perturbations_per_eval": 7, "is_set": True, "on_batch": lambda count: None}


@pytest.mark.parametrize("count", [1, 2, 5, 9])
def test_parts_and_table_are_the_same_game(count):
    rng = np.random.default_rng(count)
    row, baselines = rng.normal(size=4), rng.normal(size=(5, 4))
    (game,) = pose(torch.tensor(baselines), lambda x: x.prod(1), torch.tensor(row[None]), OPTIONS)
    masks = truth.coalitions(4)
    wanted = truth.tabular_game(lambda x: x.prod(1), row, baselines)(masks)[:, None]
    parts = game.split(count)
    assert len(parts) == min(count, 5)
    np.testing.assert_allclose(sum(weight * part(masks) for weight, part in parts), wanted)
    np.testing.assert_allclose(game.tabulate()[0](masks), wanted)
