import pickle

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.games.checks import NoisyModelWarning

torch = pytest.importorskip("torch")
captum = pytest.importorskip("captum.attr")

from gemfix_captum import Explainer, GBEx, GemFix  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:captum")


def total(x):
    return x.flatten(1).sum(1)


def network(d, outputs=3, dropout=0.0):
    with torch.random.fork_rng():
        torch.manual_seed(d)
        nn = torch.nn
        layers = nn.Linear(d, 16), nn.Tanh(), nn.Dropout(dropout), nn.Linear(16, outputs)
        return nn.Sequential(*layers).double()


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def enumerated(model, row, baselines):
    def predict(rows):
        return model(torch.from_numpy(rows)).detach().numpy()

    return truth.shapley(truth.tabular_game(predict, row.numpy(), baselines.numpy()), len(row))


def assert_close(got, wanted, atol=1e-6):
    np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), atol=atol, rtol=0, strict=False)
    assert np.shape(got) == np.shape(wanted)


class Counted:
    def __init__(self, model):
        self.model, self.calls = model, []

    def __call__(self, x):
        self.calls.append(len(x))
        return self.model(x)


@pytest.mark.parametrize(
    "baselines",
    [None, 0.5, normal(1, 4, seed=1), normal(3, 4, seed=2), (normal(3, 4, seed=3),)],
    ids=["none", "number", "one row", "per example", "tuple"],
)
@pytest.mark.parametrize(
    "target",
    [1, (2,), [0, 2, 1], [(1,), (0,), (2,)], torch.tensor([2, 0, 1]), torch.tensor(1)],
    ids=["int", "tuple", "list", "tuples", "tensor", "scalar"],
)
def test_every_baseline_and_target_matches_captums_enumeration(baselines, target):
    net, x = network(4), normal(3, 4)
    wanted = captum.ShapleyValues(net).attribute(x, baselines, target)
    assert_close(GemFix(net).attribute(x, baselines, target), wanted)


@pytest.mark.parametrize("per_eval", [None, 1, 5])
def test_tuple_inputs_shared_ids_and_extra_arguments(per_eval):
    def model(a, b, scale, power):
        return (a.flatten(1).prod(1) + (a[:, 0, 0] * b.sum(1)) ** power) * scale

    inputs = normal(2, 2, 2), normal(2, 3, seed=1)
    options = {
        "baselines": (0.3, normal(1, 3, seed=2)),
        "feature_mask": (torch.tensor([[[0], [1]]]), torch.tensor([[1, 2, 3], [3, 3, 0]])),
        "additional_forward_args": (torch.tensor([2.0, -1.0]), 2),
    }
    got = GemFix(model).attribute(inputs, perturbations_per_eval=per_eval, **options)
    wanted = captum.ShapleyValueSampling(model)
    wanted.permutation_generator = captum.ShapleyValues(model).permutation_generator
    assert isinstance(got, tuple)
    for ours, theirs in zip(got, wanted.attribute(inputs, **options), strict=True):
        assert_close(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_random_masks_and_baseline_sets_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    d, count = rng.integers(1, 7), rng.integers(1, 6)
    net, x, rows = network(d), normal(2, d, seed=seed), normal(count, d, seed=seed + 1)
    ids = rng.integers(-3, 3, d) * 10
    distinct, players = np.unique(ids, return_inverse=True)
    results = GemFix(net).explain(x, background=rows, feature_mask=torch.tensor(ids))
    for row, result in zip(x, results, strict=True):
        game = truth.tabular_game(lambda z: net(torch.tensor(z)).detach().numpy(), row, rows)
        assert result.names == tuple(distinct)
        assert_close(
            result.values, truth.shapley(lambda m, v=game: v(m[:, players]), len(distinct))
        )


def test_several_outputs_gain_an_axis_as_in_shapley_value_sampling():
    net, x = network(4), normal(2, 4)
    assert_close(GemFix(net).attribute(x), captum.ShapleyValues(net).attribute(x))


@pytest.mark.parametrize("examples", [1, 3])
@pytest.mark.parametrize("finish", [torch.sum, lambda y: y.sum().item(), lambda y: y.sum()[None]])
def test_one_output_per_batch(examples, finish):
    x, weights = normal(examples, 3), normal(examples, seed=1)

    def loss(z):
        return finish(z.prod(1) * weights)

    wanted = np.full((1, 3), float((x.prod(1) * weights).sum() / 3))
    assert_close(GemFix(loss).attribute(x), wanted)


def test_one_output_per_batch_takes_one_copy_per_call():
    with pytest.raises(ValueError, match="perturbations_per_eval"):
        GemFix(lambda z: z.sum()).attribute(normal(3, 3), perturbations_per_eval=2)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.view(1, 3).prod(1),
        lambda x: x[:1].prod(1),
        lambda x: x.mean(0).prod().expand(len(x)),
        lambda x: 6 * (x.sum(1) / x.sum()).nan_to_num(),
    ],
    ids=["fails on a batch", "reads the first row", "mixes rows", "scales by the batch"],
)
def test_a_function_written_for_one_row_gets_one_row(model):
    assert_close(GemFix(model).attribute(torch.tensor([[1.0, 2, 3]])), [[2, 2, 2]])


def test_an_extra_tensor_without_a_batch_axis_passes_unchanged():
    model = GemFix(lambda x, weights: x @ weights)
    got = model.attribute(torch.ones(2, 3), additional_forward_args=torch.tensor([1.0, 2, 3]))
    assert_close(got, [[1, 2, 3]] * 2)


def test_gaps_in_ids_are_not_players():
    x, mask = torch.tensor([[1.0, 2, 3]]), torch.tensor([[0, 50, 100]])
    assert_close(GemFix(total).attribute(x, feature_mask=mask, n_samples=8), x)
    mask = torch.tensor([[3, 7, 9]])
    columns = GemFix(total).attribute(x, feature_mask=mask, return_input_shape=False)
    theirs = captum.KernelShap(total).attribute(x, feature_mask=mask, return_input_shape=False)
    assert columns.shape == theirs.shape
    assert_close(columns, [[1, 0, 0, 0, 2, 0, 3]])


def test_token_ids_stay_integers():
    table = normal(9, 2)
    ids = torch.tensor([[3, 8, 1]])
    got = GemFix(lambda z: table[z].sum((1, 2))).attribute(ids, baselines=1.0)
    assert got.dtype == torch.float32
    assert_close(got, table[ids].sum(2) - table[1].sum())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.bool])
def test_the_model_gets_the_inputs_dtype_and_no_gradients(dtype):
    def model(x):
        assert x.dtype == dtype and not torch.is_grad_enabled()
        return x.sum(1)

    x = torch.ones(1, 3, dtype=dtype, requires_grad=dtype.is_floating_point)
    assert_close(GemFix(model).attribute(x, background=torch.zeros(2, 3)), [[1, 1, 1]])


@pytest.mark.parametrize(
    ("model", "row", "baselines", "wanted"),
    [
        (lambda x: x @ torch.arange(1.0, 13).double(), [1] * 12, None, range(1, 13)),
        (lambda x: x @ torch.arange(1.0, 41).double(), [1] * 40, None, range(1, 41)),
        (total, [1] * 300, None, [1] * 300),
        (total, [0.5, 1.5, 2.5], torch.zeros(1, 3, dtype=torch.long), [0.5, 1.5, 2.5]),
        (lambda x: x[:, 0] / 3600, [1.7e9 + 7200], 1.7e9, [2]),
        (lambda x: total(x) + 1e9, [1, 2, 3], None, [1, 2, 3]),
        (lambda x: 3 * x[:, 0].isnan() + x[:, 1], [np.nan, 1], None, [3, 1]),
        (lambda x: 3 * x[:, 0].isinf() + x[:, 1], [0, 1], torch.tensor([np.inf, 0]), [-3, 1]),
        (lambda x: total(x).tolist(), [1, 2], None, [1, 2]),
        (lambda x: pd.DataFrame({"y": total(x)}), [1, 2], None, [1, 2]),
        (lambda x: total(x.mul_(2)), [1, 2], None, [2, 4]),
        (total, np.ones((4, 2)), None, np.ones((4, 2))),
        (lambda x: x[:, 0] ** 2, [3], 1, [8]),
        (lambda x: torch.ones(len(x)), [1, 2], None, [0, 0]),
        (total, [0, 0], None, [0, 0]),
    ],
)
def test_known_answers(model, row, baselines, wanted):
    x = torch.tensor(np.array([row], float))
    got = GemFix(model).attribute(x, baselines)
    assert got.dtype == torch.float64
    assert_close(got[0], np.array(wanted), atol=1e-5)


def test_a_pair_lands_on_its_features():
    model = GemFix(lambda x: x[:, 0] * x[:, 2] + x[:, 1])
    (result,) = model.explain(torch.tensor([[2.0, 0, 3]]), feature_names=["a", "b", "c"])
    assert dict(result.interactions) == {("a", "c"): pytest.approx(6)}
    assert result.values[1] == 0
    assert result.graph.has_edge("a", "c")


def test_one_pair_among_thirty_features():
    model = GemFix(lambda x: total(x) + 2 * x[:, 4] * x[:, 17])
    (result,) = model.explain(torch.ones(1, 30).double(), n_samples=256)
    assert dict(result.interactions) == {(4, 17): pytest.approx(2, abs=1e-3)}


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_set_of_baselines_means_the_same_for_any_batch(count):
    x, rows = torch.tensor([[1.0, 2]] * count), torch.arange(10.0).reshape(5, 2)
    assert_close(GemFix(total).attribute(x, background=rows), [[-3, -3]] * count)
    if count == len(rows):
        assert_close(GemFix(total).attribute(x, rows), x - rows)
    else:
        with pytest.raises(ValueError, match=r"5 rows.*background="):
            GemFix(total).attribute(x, rows)


def test_a_large_set_counts_whole_at_a_bounded_cost():
    rows = torch.zeros(1000, 3)
    rows[:5, 0] = 200
    (result,) = GemFix(total).explain(torch.zeros(1, 3), background=rows)
    assert result.base_value == pytest.approx(1)
    assert_close(result.values, [-1, 0, 0])
    assert result.evaluations <= 160


def test_a_large_set_keeps_the_order_of_groups_across_inputs():
    inputs = torch.ones(1, 2), torch.tensor([[5, 7]])
    rows = normal(300, 2).float(), torch.zeros(1, 2, dtype=torch.long)
    masks = torch.tensor([2, 0]), torch.tensor([1, 2])
    model = GemFix(lambda a, b: a[:, 0] + 3 * a[:, 1] + torch.arange(9.0)[b].sum(1))
    (result,) = model.explain(inputs, background=rows, feature_mask=masks)
    first, second = 1 - rows[0].mean(0)
    assert_close(result.values, [3 * second, 5, first + 7], atol=1e-4)


def test_a_one_hot_group_gives_only_valid_rows():
    def model(x):
        assert (x[:, :3].sum(1) == 1).all()
        return x @ torch.tensor([1.0, 2, 6, 1])

    rows = torch.cat([torch.eye(3), torch.zeros(3, 1)], dim=1)
    mask = torch.tensor([0, 0, 0, 1])
    (result,) = GemFix(model).explain(
        torch.tensor([[0.0, 0, 1, 4]]), background=rows, feature_mask=mask
    )
    assert_close(result.values, [3, 4])


def test_the_same_row_gives_the_same_values_and_global_state_is_untouched():
    net, x, state = network(25), normal(2, 25), torch.get_rng_state()
    batch = GemFix(net).attribute(x[[0, 1, 0]], target=0, n_samples=100)
    alone = GemFix(net).attribute(x[:1], target=0, n_samples=100)
    assert torch.equal(batch[0], batch[2]) and torch.equal(batch[0], alone[0])
    assert not torch.equal(alone, GemFix(net, seed=1).attribute(x[:1], target=0, n_samples=100))
    assert torch.equal(state, torch.get_rng_state())


def test_the_budget_is_a_ceiling_and_calls_are_large_but_bounded():
    model = Counted(lambda x: x.tanh().prod(1))
    (result,) = GemFix(model).explain(
        normal(1, 50), background=normal(100, 50, seed=1), n_samples=120
    )
    assert sum(model.calls) - result.context.setup_rows <= 120 * 100
    assert len(model.calls) < 30 and max(model.calls) <= 1024


def test_perturbations_per_eval_bounds_every_call():
    model = Counted(total)
    GemFix(model).attribute(normal(1, 6), background=normal(4, 6, seed=1), perturbations_per_eval=3)
    assert max(model.calls) == 3


def test_a_configured_back_end_keeps_its_settings_unless_the_call_overrides_them():
    explainer = Explainer(network(20, 1), algorithm=gf.GemFix(budget=60))
    assert 50 < explainer.explain(normal(1, 20))[0].evaluations <= 60
    assert 60 < explainer.explain(normal(1, 20), n_samples=90)[0].evaluations <= 90


def test_dropout_warns_and_widens_the_error_bars():
    net, x = network(5, 1, dropout=0.3), normal(1, 5)
    with torch.random.fork_rng(), pytest.warns(NoisyModelWarning, match=r"eval\(\)"):
        torch.manual_seed(0)
        (result,) = GemFix(net).explain(x)
    wanted = enumerated(net.eval(), x[0], torch.zeros(1, 5))[:, 0]
    assert not result.exact
    assert (np.abs(result.values - wanted) < 4 * result.std).all()


@pytest.mark.parametrize("baselines", [None, normal(60, 5, seed=1)], ids=["masks", "table"])
def test_gbex_recovers_a_linear_model(baselines):
    weights, x = torch.arange(1.0, 6).double(), normal(2, 5).clamp(-1, 1)
    wanted = weights * (x - (0 if baselines is None else baselines.mean(0)))
    assert_close(GBEx(lambda z: z @ weights).attribute(x, background=baselines), wanted, atol=0.1)


def test_an_explainer_pickles():
    explainer, x = GemFix(network(4), seed=3), normal(1, 4)
    restored = pickle.loads(pickle.dumps(explainer))
    assert torch.equal(restored.attribute(x, target=0), explainer.attribute(x, target=0))


def test_progress_shows_only_when_asked(capsys):
    GemFix(total).attribute(torch.ones(1, 3))
    assert not capsys.readouterr().err
    GemFix(total).attribute(torch.ones(1, 3), show_progress=True)
    assert "GemFix attribution: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"feature_mask": torch.tensor([0, 0.5, 1])}, ValueError, "whole numbers, got 0.5"),
        ({"feature_mask": torch.tensor([0, 1])}, ValueError, "does not broadcast"),
        ({"feature_mask": torch.zeros(3, 3)}, ValueError, "3 rows"),
        ({"baselines": torch.zeros(1, 4)}, ValueError, "does not broadcast"),
        ({"baselines": (0, 0)}, ValueError, "a tuple of 1"),
        ({"baselines": 0.5}, ValueError, "0.5 does not fit"),
        ({"baselines": "zero"}, TypeError, "not a str"),
        ({"baselines": 0, "background": 0}, ValueError, "not both"),
        ({"target": [0, 1, 0]}, ValueError, "3 targets for 2 examples"),
        ({"target": 0.5}, TypeError, "target must be"),
        ({"target": np.int64(7)}, IndexError, r"target \(7,\)"),
        ({"perturbations_per_eval": 0}, ValueError, "1 or more"),
        ({"n_samples": 1}, ValueError, "at least 2"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        GemFix(lambda x: x * 1.0).attribute(torch.ones(2, 3, dtype=torch.long), **options)


def test_nan_from_the_model_shows_the_coalition():
    with pytest.raises(ValueError, match=r"returned nan for the coalition \[1\]"):
        GemFix(lambda x: (x[:, 0] - x[:, 1]).sqrt()).attribute(torch.ones(1, 2))


@pytest.mark.parametrize("method", [GemFix, GBEx])
@pytest.mark.parametrize("count", [1, 150])
def test_a_result_names_its_target(method, count):
    x, background = normal(2, 3), normal(count, 3, seed=1)
    results = method(lambda x: x).explain(x, target=[2, 0], background=background)
    assert [result.context.outputs for result in results] == [("output 2",), ("output 0",)]
    several = method(lambda x: x[:, None]).explain(x, target=0, background=background)
    assert several[0].context.outputs is None


def test_batch_norm_in_training_mode_warns(recwarn):
    net = torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Flatten()).double()
    GemFix(net.eval()).attribute(normal(1, 1, 3), target=0)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"BatchNorm.*eval\(\)"):
        GemFix(net.train()).attribute(normal(1, 1, 3), target=0)


def test_a_list_of_baselines_is_refused():
    with pytest.raises(TypeError, match="not a list"):
        GemFix(total).attribute(normal(1, 2), baselines=[0, 1])
