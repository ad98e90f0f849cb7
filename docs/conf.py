"""Sphinx's settings. `make docs` builds the site, and fails on any warning, such as a broken link."""

import os

import llpfast
from llpfast.cli.parser import build_parser

project, release = "llpfast", llpfast.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["templates"]
templates_path = ["templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False


def add_flags(app, page, source):
    if page == "reference/flags":
        os.environ["COLUMNS"] = "88"
        for name, command in build_parser()[1].items():
            source[0] += f"\n## {name}\n\n```text\n{command.format_help()}```\n"


def setup(app):
    app.connect("source-read", add_flags)
