import subprocess
import sys


def test_without_lime_the_import_is_silent_and_use_names_the_extra():
    script = (
        "import sys; sys.modules['lime'] = None\n"
        "import gemfix_plugins, gemfix_lime\n"
        "print('gemfix' in gemfix_plugins.backends(), 'torch' in sys.modules)\n"
        "gemfix_lime.Explainer"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "True False\n"
    assert "PluginWarning" not in run.stderr
    assert run.stderr.strip().endswith("pip install 'gemfix-plugins[lime]'")
