import os
import subprocess
import sys
import textwrap

import pytest

import gemfix_plugins as gf


def run(script, *folders):
    """In a new process, since plugins are found once."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_an_installed_back_end_works_through_shap(stranger):
    script = """
        import solo_plugin, numpy as np, shap

        model = lambda x: x[:, 0] + x.prod(1)
        explainer = shap.Explainer(model, np.zeros((1, 2)), algorithm="solo")
        print(explainer(np.array([[3.0, 4.0]])).values)
    """
    assert run(script, stranger).stdout.strip() == "[[3. 0.]]"


@pytest.mark.parametrize(
    "source",
    [
        "raise RuntimeError('broken')",
        "import gemfix_plugins as gf\n@gf.hookimpl\ndef gemfix_backends(): return 1 / 0",
        "import gemfix_plugins as gf\n@gf.hookimpl\ndef gemfix_backends(): return {'tree': int}",
        "import gemfix_plugins as gf\n@gf.hookimpl\ndef gemfix_backends(): return {'gbex': int}",
    ],
    ids=["import", "hook", "reserved", "taken"],
)
def test_a_broken_plugin_is_reported_and_skipped(source, tmp_path, stranger):
    (tmp_path / "faulty.py").write_text(source)
    metadata = tmp_path / "faulty-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[gemfix_plugins]\nfaulty = faulty\n")
    script = (
        "import gemfix_plugins as gf; print(sorted(gf.backends()), gf.backends()['gbex'] is int)"
    )
    done = run(script, tmp_path, stranger)
    assert done.stdout.strip() == "['gbex', 'gemfix', 'solo'] False"
    assert "Skipped the plugin 'faulty'" in done.stderr


def test_listing_the_back_ends_imports_no_host():
    script = """
        import sys
        from gemfix_bench.cli import app

        app(["backends"], standalone_mode=False)
        print(sys.modules.keys() & {"shap", "lime", "captum", "torch", "sklearn"})
    """
    assert [line.split()[0] for line in run(script).stdout.splitlines()] == [
        "gbex",
        "gemfix",
        "set()",
    ]


def test_settings_override_a_copy():
    configured = gf.GemFix(budget=10, seed=3)
    assert gf.get_backend(configured, budget=20, seed=None) == gf.GemFix(budget=20, seed=3)
    assert configured.budget == 10
    with pytest.raises(ValueError, match=r"'gemfox'.*'gemfix'"):
        gf.get_backend("gemfox")
