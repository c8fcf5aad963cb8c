"""Reading and editing a fit through the documented pickle format."""

import pickletools
from copy import deepcopy


def stored(model):
    """Return the plain data that a pickle of the model holds."""
    return model.__getstate__()["_state"]


def edited(model, edit):
    """Return a copy of the model, after ``edit`` has changed its plain data."""
    attributes, other = deepcopy(model.__getstate__()), object.__new__(type(model))
    edit(attributes["_state"])
    other.__setstate__(attributes)
    return other


def with_full_sums(model):
    """Return the same heads without their routes."""

    def drop_routes(state):
        state["fit"]["precision"] = "float64"
        for head in state["fit"]["heads"]:
            head["route"] = None

    return edited(model, drop_routes)


def assert_only_public_names(payload):
    names = [arg for _, arg, _ in pickletools.genops(payload) if isinstance(arg, str)]
    assert not [name for name in names if name.startswith("sklearn_nw._")]
