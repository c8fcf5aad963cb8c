"""Reading a million cells of text, beside pandas' parser, which is told the format."""

from functools import partial

import numpy as np
import pandas as pd

from sklearn_nw import NadarayaWatsonRegressor
from sklearn_nw._tables.reading import read_training

from .measure import race, race_header, seconds

N_ROWS = 1_000_000


def read(cells):
    """Only the reading: a fit would hide it."""
    return read_training(NadarayaWatsonRegressor(), cells.to_frame("cells"))


def main():
    rng = np.random.default_rng(0)
    since = pd.to_timedelta(rng.integers(0, 315_360_000, N_ROWS), "s")
    times = pd.Series(pd.Timestamp("2015") + since)
    paris = times.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    iso = partial(pd.to_datetime, format="ISO8601", utc=True)
    race_header()
    works = {
        "ISO timestamps": (times.astype(str), iso),
        "ISO timestamps with offsets and a gap": (paris.astype(str).shift(), iso),
        "Numbers": (pd.Series(rng.normal(size=N_ROWS)).astype(str), pd.to_numeric),
    }
    for form in ("%d/%m/%Y %H:%M:%S", "%d%b%Y"):
        works[form] = times.dt.strftime(form), partial(pd.to_datetime, format=form)
    for work, (cells, peer) in works.items():
        race(work, "pandas", seconds(read, cells), seconds(peer, cells))
    plain, padded = (
        pd.Series(["a", "b", "1" + " " * length + "#"] * 20) for length in (1, 20_000)
    )
    race("Padded cells", "no padding", seconds(read, padded), seconds(read, plain))
