import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_nw

PACKAGE = Path(sklearn_nw.__file__).parent
LAYERS = [
    {"_utils", "kernels"},
    {"_tables", "_softmax"},
    {"_metrics", "_forecast"},
    {"_weights"},
    {"_engines"},
    {"_smoothers"},
    {"_selection"},
    {"_training"},
    {"_local", "_heads"},
    {"_uncertainty"},
    {"_explanation"},
    {"_estimators"},
    {"datasets", "_smooth", "plot", "attention", "dask"},
    {"__init__"},
]
STANDARD_ERRORS = {"row_noise", "covariance", "less_biased", "bands"}
"""They need a linear smoother, so they alone see past the contract of a model."""
SOURCES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def layer(name):
    return next(
        i for i, names in enumerate(LAYERS) if name.removesuffix(".py") in names
    )


def imports(source):
    package = ".".join(["sklearn_nw", *source.parts[:-1]])
    for node in ast.walk(ast.parse((PACKAGE / source).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_imports_point_down_and_use_public_scikit_learn(source):
    for parts in imports(source):
        if parts[0] == "sklearn_nw":
            assert layer(parts[1]) <= layer(source.parts[0]), parts
        if parts[0] == "sklearn":
            assert not any(part.startswith("_") for part in parts), parts


@pytest.mark.slow
def test_only_the_estimators_and_what_is_above_them_know_which_model_they_have():
    for source in SOURCES:
        seen = {parts[1] for parts in imports(source) if parts[0] == "sklearn_nw"}
        allowed = {source.parts[0], *["_local"] * (source.stem in STANDARD_ERRORS)}
        if layer(source.parts[0]) < layer("_estimators"):
            assert seen & {"_local", "_heads"} <= allowed, source


def test_no_imports_go_in_a_circle():
    """Those under TYPE_CHECKING and inside functions count too."""
    modules = {source.with_suffix("").parts: source for source in SOURCES}
    graph = {
        name: {
            imported
            for parts in imports(source)
            for imported in (tuple(parts[1:]), tuple(parts[1:-1]))
            if parts[0] == "sklearn_nw" and imported in modules
        }
        for name, source in modules.items()
    }
    assert ("_training", "rows") in graph["_training", "model"]
    TopologicalSorter(graph).prepare()


def test_tests_mirror_the_package():
    def folders(root):
        return {p.parent.name.lstrip("_") for p in root.glob("*/__init__.py")}

    assert folders(Path(__file__).parent) - {"benchmarks"} == folders(PACKAGE)
