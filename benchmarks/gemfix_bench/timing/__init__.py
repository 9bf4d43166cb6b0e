"""What the suites that measure time share."""

SOURCES = ("gemfix_plugins", "gemfix_shap", "gemfix_lime", "gemfix_captum", __name__)
"""The code that a stored time depends on."""
