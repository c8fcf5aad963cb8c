"""Sphinx settings. A build runs every example and writes the gallery page.

That is also their test: under -W, one that fails or draws nothing stops the build.
"""

import ast
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sklearn_nw

project, release = "sklearn-nw", sklearn_nw.__version__
copyright = "the sklearn-nw developers"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
]
exclude_patterns = ["_build"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "member-order": "bysource"}
napoleon_use_ivar = True
napoleon_use_rtype = False

# scikit-learn writes the routing methods' docstrings, with links into its own site.
ROUTING = (
    "get_metadata_routing",
    "set_fit_request",
    "set_predict_request",
    "set_score_request",
)


def write_gallery(app):
    gallery = Path(app.srcdir) / "_gallery"
    gallery.mkdir(exist_ok=True)
    page = ["# Examples"]
    scripts = sorted((Path(app.srcdir) / "examples").glob("*.py"))

    def run(script):
        return subprocess.check_output([sys.executable, script], cwd=gallery, text=True)

    for script, printed in zip(scripts, ThreadPoolExecutor(2).map(run, scripts)):
        code = script.read_text(encoding="utf-8")
        summary = ast.get_docstring(ast.parse(code))
        page += [f"## {script.name}", summary, f"![{summary}]({script.stem}.png)"]
        page += [f"```text\n{printed}```"] * bool(printed) + [f"```python\n{code}```"]
    (gallery / "index.md").write_text("\n\n".join(page), encoding="utf-8")


def setup(app):
    app.connect("builder-inited", write_gallery)
    app.connect(
        "autodoc-skip-member", lambda _, __, name, *rest: name in ROUTING or None
    )
