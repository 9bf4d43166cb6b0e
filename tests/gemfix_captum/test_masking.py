import numpy as np
import pytest

import truth

torch = pytest.importorskip("torch")

from gemfix_captum.device import Device  # noqa: E402
from gemfix_captum.games import build_games  # noqa: E402

OPTIONS = dict.fromkeys(
    [
        "target",
        "additional_forward_args",
        "feature_mask",
        "feature_names",
        "perturb_func",
        "checkpoint",
    ]
) | {"perturbations_per_eval": 7, "is_set": True, "on_batch": lambda count: None}


@pytest.mark.parametrize("count", [1, 2, 5, 9])
def test_parts_and_table_are_the_same_game(count):
    rng = np.random.default_rng(count)
    row, baselines = rng.normal(size=4), rng.normal(size=(5, 4))
    (game,) = build_games(
        torch.tensor(baselines), Device(lambda x: x.prod(1)), torch.tensor(row[None]), OPTIONS
    )
    masks = truth.coalitions(4)
    wanted = truth.tabular_game(lambda x: x.prod(1), row, baselines)(masks)[:, None]
    parts = game.split(count)
    assert len(parts) == min(count, 5)
    np.testing.assert_allclose(sum(weight * part(masks) for weight, part in parts), wanted)
    np.testing.assert_allclose(game.tabulate()[0](masks), wanted)


@pytest.mark.parametrize("count", [2, 5])
def test_groups_of_baselines_are_evaluated_together_as_they_are_apart(count):
    rng = np.random.default_rng(count)
    row, baselines = rng.normal(size=(1, 4)), rng.normal(size=(5, 4))
    baselines[:, 1] = row[0, 1]
    (game,) = build_games(
        torch.tensor(baselines), Device(lambda x: x.cumprod(1)), torch.tensor(row), OPTIONS
    )
    parts, masks = game.split(count), rng.random((6, count, 3)) < 0.5
    apart = [part(game.widen(masks[:, at])) for at, (_, part) in enumerate(parts)]
    np.testing.assert_allclose(parts.evaluate(masks), np.stack(apart, axis=1))
    np.testing.assert_allclose(parts.covariates(), game.tabulate()[0].split(count).covariates())
