from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import shap
from threadpoolctl import OpenBLASController, ThreadpoolController

from gemfix_plugins.threads import one_blas_thread
from watched import smooth, table


@pytest.fixture(params=["from the start", "set by the user"])
def counts(request):
    """Reads the BLAS thread counts, which begin at two."""
    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=2):
        if request.param == "from the start":
            OpenBLASController.clear_controlling_thread()
        yield lambda: {pool["num_threads"] for pool in blas.info()}


def test_the_last_thread_out_restores_the_thread_count(counts):
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as another:
        one.submit(first.__enter__).result()
        another.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert min(another.submit(counts).result()) == 1
        another.submit(second.__exit__, None, None, None).result()
        assert counts() == {2}


def test_a_run_on_threads_leaves_the_thread_count_as_it_was(counts):
    explainer = shap.Explainer(smooth, np.zeros((1, 12)), algorithm="gemfix")
    with joblib.parallel_config("threading"):
        explainer(table(8, 0), max_evals=40, n_jobs=2)
    assert counts() == {2}
