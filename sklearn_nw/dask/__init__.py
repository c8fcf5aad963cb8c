"""Kernel regression on rows that stay on a cluster. It needs the ``dask`` extra."""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ImportError(
        'sklearn_nw.dask needs Dask: pip install "dask[distributed,dataframe]".'
    )

from ._regressor import DaskNadarayaWatsonRegressor

__all__ = ["DaskNadarayaWatsonRegressor"]
