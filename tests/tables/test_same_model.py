"""One table gives one model, however it is stored or was saved."""

import io
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")

N = 40
MODELS = [
    Regressor(),
    Classifier(),
    AttentionRegressor(n_heads=1, max_iter=2, random_state=0),
    AttentionClassifier(n_heads=1, max_iter=2, random_state=0),
]


def clean_table(seed, gaps):
    """Quarters are exact in every type of float."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(N) * 9, "D")
    X = pd.DataFrame(
        {
            "day": days.as_unit("us"),
            "town": rng.choice(["Zürich", "Le Mans", "2"], N),
            "size": rng.integers(-4000, 8000, N) / 4,
            "open": pd.array(rng.random(N) < 0.5),
        }
    )
    y = (X["size"] / 1000 + (X.town == "2") + rng.normal(0, 0.3, N) > 0.7).astype(int)
    X = X.mask(rng.random(X.shape) < 0.1 * gaps * (X.index > 0)[:, None])
    rest = {"y": y, "weight": rng.integers(1, 9, N) / 4, "group": np.arange(N) % 13}
    return X.assign(**rest)


def cast(kind):
    return lambda cells: pa.array(cells).cast(kind)


def written(form, gap=None, kind=None):
    return lambda cells: pa.array(
        [gap if c is None else form.format(c) for c in cells], kind
    )


def coded(cells):
    return pa.array(cells).dictionary_encode()


TEXTS = [written("{}"), written(" {} ", " "), written("{}", kind=pa.string_view())]
NUMBERS = [
    pa.array,
    cast(pa.float32()),
    lambda cells: pa.array([None if c is None else Decimal(c) for c in cells]),
    *TEXTS,
]
TYPES = {
    "day": [
        *map(cast, [pa.date32(), pa.date64(), pa.timestamp("ms"), pa.timestamp("ns")]),
        *map(written, ["{:%d.%m.%Y}", "{:%m/%d/%y}", "{:%d%b%Y}"]),
        *TEXTS,
    ],
    "town": [cast(pa.large_string()), coded, *TEXTS],
    "size": NUMBERS,
    "open": [pa.array, *TEXTS],
    "y": [cast(pa.int8()), cast(pa.uint64()), cast(pa.float32()), coded, *TEXTS],
    "weight": [coded, *NUMBERS],
    "group": [cast(pa.int16()), cast(pa.float64()), coded, *TEXTS],
}


def in_pandas(table):
    return table.to_pandas(date_as_object=False)


def in_polars(table):
    """Its categories are text."""
    numbers = {name: table[name].to_pylist() for name in ("y", "weight", "group")}
    return pl.from_arrow(table.drop_columns(list(numbers))).hstack(
        pl.DataFrame(numbers)
    )


LIBRARIES = [
    lambda table: table,
    lambda table: pa.concat_tables([table[:7], table[7:]]),
    in_polars,
    in_pandas,
    lambda table: in_pandas(table).convert_dtypes(),
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
]


@st.composite
def storages(draw):
    types = {name: draw(st.sampled_from(options)) for name, options in TYPES.items()}
    return types, draw(st.sampled_from(LIBRARIES))


def stored(frame, types, library):
    cells = pa.table(frame).to_pydict()
    return library(pa.table({name: types[name](cells[name]) for name in cells}))


def features(table):
    names = ["day", "town", "size", "open"]
    return table.select(names) if hasattr(table, "select") else table[names]


def fitted(model, table):
    arguments = (table[name] for name in ("y", "weight", "group"))
    model = clone(model).fit(features(table), *arguments)
    answer = getattr(model, "predict_proba", model.predict)
    return lambda queries: answer(features(queries))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=10)
@given(st.integers(0, 99), st.booleans(), storages(), st.sampled_from(LIBRARIES))
def test_every_library_and_type_gives_the_same_model(model, seed, gaps, storage, other):
    clean = clean_table(seed, gaps)
    expected, answer = (
        fitted(model, clean)(clean),
        fitted(model, stored(clean, *storage)),
    )
    assert_allclose(answer(clean), expected, atol=1e-9)
    assert_allclose(answer(stored(clean, storage[0], other)), expected, atol=1e-9)
    assert_allclose(answer(stored(clean, *storage)[5:6]), expected[5:6], atol=1e-5)


def pandas_reader(**options):
    return partial(pd.read_csv, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("saved", "before", "after", "read"),
    [
        ({}, "", "", pd.read_csv),
        ({}, "", "", pl.read_csv),
        ({}, "", "", pyarrow.csv.read_csv),
        ({}, "", "", pandas_reader(keep_default_na=False, dtype=str)),
        ({}, "", "", partial(pl.read_csv, infer_schema_length=0)),
        ({"na_rep": " "}, "", "", pd.read_csv),
        ({"lineterminator": "\r\n", "quoting": 1}, "\ufeff", "", pd.read_csv),
        ({"date_format": "%m/%d/%Y %H:%M"}, "", "", pyarrow.csv.read_csv),
        ({"date_format": "%d-%b-%y", "float_format": "%.6E"}, "", "", pl.read_csv),
        (
            {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"},
            "sep=;\n",
            "",
            pandas_reader(sep=";", decimal=",", skiprows=1),
        ),
        (
            {"sep": "\t", "float_format": "{:,.2f}".format},
            "Sales\n\n",
            "",
            pandas_reader(sep="\t", thousands=",", skiprows=2),
        ),
        ({}, "", ",,,,,,\n" * 3, pd.read_csv),
        ({}, "", ",,,,,,\n" * 3, pyarrow.csv.read_csv),
    ],
)
@pytest.mark.parametrize("model", MODELS[1:3])
def test_a_spreadsheets_file_gives_the_same_model(saved, before, after, read, model):
    clean = clean_table(0, gaps=True)
    text = before + clean.to_csv(index=False, **saved) + after
    loaded = read(io.BytesIO(text.encode()))
    expected = fitted(model, clean)(clean)
    assert_allclose(fitted(model, loaded)(loaded)[:N], expected, atol=1e-6)
