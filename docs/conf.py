"""Settings for `make docs`.

The site's sources start at the repository's root, so that a page's links are the same here as on a
code host, and those of the README and the changelog are checked too.
"""

from importlib.metadata import version as installed

project = "gemfix-plugins"
release = installed(project)

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
# Several names often share one description, which only a plain list keeps together.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_attr_annotations = False

html_theme = "furo"
html_show_copyright = False
