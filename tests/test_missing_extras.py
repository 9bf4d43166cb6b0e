import subprocess
import sys

import pytest


@pytest.mark.parametrize("host", ["captum", "lime"])
def test_without_a_host_the_import_is_silent_and_use_names_the_extra(host):
    script = (
        f"import sys; sys.modules['{host}'] = None\n"
        f"import gemfix_plugins, gemfix_{host}\n"
        "print('gemfix' in gemfix_plugins.backends(), 'torch' in sys.modules)\n"
        f"gemfix_{host}.Explainer"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "True False\n"
    assert "PluginWarning" not in run.stderr
    assert run.stderr.strip().endswith(f"pip install 'gemfix-plugins[{host}]'")
