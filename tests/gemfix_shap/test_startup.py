import inspect
import io
import subprocess
import sys

import numpy as np
import pytest
import shap
from shap.utils._exceptions import InvalidAlgorithmError

import gemfix_plugins as gf
import gemfix_shap

ZEROS = np.zeros((1, 3))


def total(x):
    return x.sum(1)


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    "imports",
    [
        "import gemfix_plugins; assert not {'shap', 'numpy'} & set(sys.modules)\n"
        "from shap import Explainer",
        "from shap import Explainer; import gemfix_plugins",
    ],
)
def test_either_import_order_works(imports):
    code = f"import sys\n{imports}\nprint(type(Explainer(sum, [[0]], algorithm='gemfix')))"
    assert "gemfix_shap.explainer.Explainer" in run(code)


def test_without_shap_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['shap'] = None\n"
        "import gemfix_shap\n"
        "try: gemfix_shap.Explainer\n"
        "except ImportError as error: print(error)"
    )
    assert "gemfix-plugins[shap]" in run(code)


def test_the_algorithm_may_be_positional_or_an_instance():
    by_position = shap.Explainer(total, ZEROS, shap.links.identity, "gbex")
    by_instance = shap.Explainer(total, ZEROS, algorithm=gf.GemFix())
    assert isinstance(by_position.backend, gf.GBEx)
    assert isinstance(by_instance, gemfix_shap.Explainer)


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        ("auto", shap.ExactExplainer),
        ("permutation", shap.PermutationExplainer),
    ],
)
def test_shaps_own_algorithms_are_untouched(algorithm, expected):
    background = np.random.default_rng(0).normal(size=(200, 3))
    explainer = shap.Explainer(total, background, algorithm=algorithm)
    assert type(explainer) is expected
    assert len(explainer.masker.data) == 100


@pytest.mark.parametrize("algorithm", ["nonsense", "kernel", None, 3, "GEM-FIX", gf.GemFix])
def test_unknown_algorithms_get_shaps_error_with_the_names(algorithm):
    with pytest.raises(InvalidAlgorithmError, match=r"'gbex', 'gemfix'.*GemFix\(\)"):
        shap.Explainer(total, ZEROS, algorithm=algorithm)


class Inheriting(shap.Explainer):
    pass


def test_other_subclasses_keep_their_class_and_still_load():
    assert type(Inheriting(total, ZEROS, algorithm="gemfix")) is Inheriting
    assert "masker" in inspect.getfullargspec(shap.Explainer.__init__).args
    stream = io.BytesIO()
    Inheriting(total, ZEROS).save(stream)
    stream.seek(0)
    assert shap.Explainer.load(stream).masker.shape == (1, 3)
