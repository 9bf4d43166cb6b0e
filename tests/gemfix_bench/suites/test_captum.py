import pytest

import truth

torch = pytest.importorskip("torch")
pytest.importorskip("captum")

from gemfix_bench.suites.captum import Network, measure, reference  # noqa: E402


def test_the_reference_converges_to_enumeration_and_all_methods_are_scored():
    row = torch.linspace(0.5, 2, 6)[None]
    network = Network("product", lambda x: x[:, :3].prod(1) + x.sum(1).sin(), row, torch.arange(6))
    exact = truth.shapley(lambda masks: network(row * torch.tensor(masks)).numpy(), 6)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert truth.relative_error(reference(network, row, 2**20), exact) < 0.01
        errors = measure(network, row, 0, 2**19)
    assert errors["GemFix"] < 0.02 < min(errors["KernelShap"], errors["ShapleyValueSampling"])
