import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("captum")

from gemfix_captum import GBEx, GemFix  # noqa: E402


def first_two_together(inputs, *, baselines, feature_mask, num_interp_features):
    assert baselines.ndim == inputs.ndim and feature_mask.min() == 0
    draw = torch.randint(2, (1, num_interp_features))
    draw[0, 1] = draw[0, 0]
    return draw


def as_generator(inputs, **kwargs):
    for _ in range(70):
        yield first_two_together(inputs, **kwargs)


@pytest.mark.parametrize("method", [GemFix, GBEx])
@pytest.mark.parametrize("perturb_func", [first_two_together, as_generator])
def test_the_model_sees_only_the_functions_coalitions(method, perturb_func):
    weights = torch.tensor([1.0, 1, *range(2, 14)]).double()

    def model(x):
        assert torch.equal(x[:, 0], x[:, 1])
        return x @ weights

    state = torch.get_rng_state()
    explainer = method(model, perturb_func=perturb_func)
    options = {"feature_mask": torch.arange(14) + 5, "n_samples": 100}
    got = explainer.attribute(torch.ones(1, 14).double(), **options)
    np.testing.assert_allclose(got[0], weights, atol=0.05)
    assert torch.equal(got, explainer.attribute(torch.ones(1, 14).double(), **options))
    assert torch.equal(state, torch.get_rng_state())


def test_a_draw_that_is_no_coalition_is_refused():
    explainer = GemFix(lambda x: x.sum(1), perturb_func=lambda x, **kwargs: x / 2)
    with pytest.raises(ValueError, match=r"zeros and ones of shape \(1, 12\)"):
        explainer.attribute(torch.ones(1, 12), n_samples=50)
