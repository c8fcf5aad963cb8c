"""Numbers in text give the model that numbers give, or a message with the cause."""

from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import AttentionRegressor, smooth
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")

SIZES = np.round(np.linspace(1.25, 1900, 60), 2)
Y = np.sin(SIZES / 300)
GOOD = [f"{size:.2f}" for size in SIZES]


def table(cells):
    return pd.DataFrame({"size": cells})


def fitted(cells, y=Y):
    return Regressor().fit(table(cells), y).predict(table(cells))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["{}", " {:.2f} ", "{:e}", "{:+}", "{}\xa0"])
def test_plain_numbers_are_read_everywhere(form):
    texts, X = [form.format(size) for size in SIZES], table(SIZES)
    assert_allclose(fitted(texts), fitted(SIZES))
    assert_allclose(Regressor().fit(X, Y).predict(table(texts[:1])), fitted(SIZES)[:1])
    assert_allclose(Imputer().fit_transform(table(texts)), X)
    assert_allclose(
        Projection().fit_transform(table(texts), texts),
        Projection().fit_transform(X, SIZES),
    )
    assert_allclose(
        smooth(texts, texts, None, sample_weight=texts),
        smooth(SIZES, SIZES, sample_weight=SIZES),
    )
    model = Regressor(bandwidth=99).fit(X, texts, texts)
    expected = Regressor(bandwidth=99).fit(X, SIZES, SIZES).score(X, SIZES, SIZES)
    assert model.score(X, texts, texts) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("gap", [" ", "", "n/a", "NULL", "?", "nan"])
@pytest.mark.parametrize("sizes", [SIZES, -SIZES, SIZES.round()])
def test_a_blank_among_numbers_is_a_gap(gap, sizes):
    texts = [f"{size:g}".replace("-", "−") for size in sizes]
    assert_allclose(fitted([gap, *texts[1:]]), fitted([np.nan, *sizes[1:]]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*GOOD[:59], "#DIV/0!"], "'#DIV/0!' in row 59, which is not a number"),
        ([*SIZES[:59], "Total"], "'Total' in row 59"),
        (["size", *GOOD[1:]], "'size' in row 0"),
        ([*GOOD[:59], "-"], "'-' in row 59"),
        *(
            (["1", "2", "3"] * 19 + [stray] * 3, f"{stray!r} in row 57")
            for stray in ("#REF!", "--", "Total", "size")
        ),
        ([cell.replace(".", ",") for cell in GOOD], "'1,25' in row 0.*decimal=','"),
        (["1,5", "2,5"] * 30, "'1,5' in row 0.*decimal=','"),
        ([f"{size:,.2f}" for size in SIZES], "'1,031.08' in row 32.*thousands=','"),
        ([f"{1000 + size:_.0f}".replace("_", " ") for size in SIZES], "thousands"),
        *(
            ([form.format(size) for size in SIZES], "row 0.*unit")
            for form in [
                "{} kg",
                "{:.0f}kg",
                "{}km/h",
                "{} °C",
                "USD {}",
                "${:,.2f}",
                "{}%",
                "{} m2",
                "{:.1f} m2",
                "{:.1f}kg/m3",
                "{:.1f} L/100km",
                "{:.0f} t CO2e",
                "{:.1f} 10^9/L",
            ]
        ),
        ([f"{i % 25} kg" for i in range(60)], "'0 kg'.*unit"),
        ([*GOOD[:59], "1" + " " * 20_000 + "#"], "row 59"),
    ],
)
def test_a_cell_that_is_no_number_is_quoted_with_its_row(cells, message):
    X = table(SIZES)
    for name, call in [
        ("column 'size' of X", lambda: Regressor().fit(table(cells), Y)),
        ("column 'size' of X", lambda: Imputer().fit(table(cells))),
        ("column 'size' of X", lambda: Projection().fit(table(cells), Y)),
        ("column 'size' of X", lambda: Regressor().fit(X, Y).predict(table(cells))),
        ("column 'size' of y", lambda: Regressor().fit(X, table(cells))),
        ("y", lambda: AttentionRegressor().fit(X, pd.Series(cells))),
        ("y", lambda: smooth(SIZES, cells)),
        ("x", lambda: smooth(cells, Y)),
        ("sample_weight", lambda: Regressor().fit(X, Y, cells)),
    ]:
        with pytest.raises(ValueError, match=f"^{name} has.*{message}") as caught:
            call()
        assert len(str(caught.value)) < 400


@pytest.mark.parametrize("n_values", [20, 21])
def test_many_whole_numbers_may_be_codes(n_values):
    codes = np.arange(60) % n_values + 10_000
    if n_values == 20:
        assert_allclose(fitted(codes.astype(str)), fitted(pd.Categorical(codes)))
        return
    with pytest.raises(ValueError, match=r"'10000'.*codes.*categorical_features"):
        fitted(codes.astype(str))
    assert_allclose(
        fitted(pd.Categorical(codes.astype(str))), fitted(pd.Categorical(codes))
    )
    assert_allclose(fitted([codes[0], *map(str, codes[1:])]), fitted(codes))


@pytest.mark.parametrize(
    "labels",
    [
        ["3", "4", "6", "rotary"],
        ["2", "3", "4", "5more"],
        ["10 mg", "20 mg", "40 mg", "2.5 mg"],
        ["001", "002", "010"],
        ["0", "1", "2", "3+"],
        ["24-", "25+"],
        ["1", "2", "none"],
        ["008.5", "250.0"],
        [str(2**60 + i) for i in range(3)],
        [f"1988F{i}" for i in range(25)],
        [f"{i / 10}L V{i % 7} 24V" for i in range(30)],
        [f"{100 + i}/2021" for i in range(30)],
        [f"Store {i}" for i in range(30)],
        [f"E{i}.9" for i in range(30)],
        [f"{i}{'ABCDEF'[i % 6]}" for i in range(30)],
        [f"{i}-{i + 4}" for i in range(30)],
    ],
)
def test_grades_doses_and_names_with_a_number_are_labels(labels):
    cells = np.resize(labels, 60)
    assert_allclose(fitted(cells), fitted(pd.Categorical(cells)))


def test_a_few_decimals_in_text_are_no_classes_for_the_projection():
    y, X = Y.round() / 2, table(SIZES)
    assert_allclose(
        Projection().fit_transform(X, y.astype(str)), Projection().fit_transform(X, y)
    )
    with pytest.raises(ValueError, match="gap, in row 59 of column 'size'"):
        Projection().fit(table([*GOOD[:59], "?"]), y)


def test_a_fold_that_lacked_a_scales_word_takes_it_as_a_new_level():
    model = Regressor(bandwidth=0.1).fit(table(["3", "4", "6"] * 20), [1, 2, 9] * 20)
    assert_allclose(model.predict(table(["4", "rotary"])), [2, 4])


FILE = pd.DataFrame({"town": ["Ayr", "Ely"] * 30, "size": SIZES, "y": Y})


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FILE.to_csv(sep=";", index=False), "sep=';'"),
        (FILE.to_csv(sep="\t", index=False), r"sep='\\t'"),
        ("Houses,,\n,,\n" + FILE.to_csv(index=False), "skiprows"),
    ],
    ids=["semicolons", "tabs", "title"],
)
def test_a_file_that_was_read_wrongly_names_the_readers_option(read, text, cause):
    X = read(StringIO(text))
    with pytest.raises(ValueError, match=cause):
        Regressor().fit(X, np.arange(len(X)))
    with pytest.raises(ValueError, match=cause):
        Imputer().fit(FILE).transform(X)


def test_what_a_decimal_comma_leaves_of_a_file_with_semicolons_is_no_number():
    X = pd.read_csv(StringIO("id;price\n1;2,5\n2;3,75\n3;4,25"))
    with pytest.raises(ValueError, match="sep=';'"):
        Imputer().fit(X)


def test_an_index_and_a_last_comma_are_no_title():
    X = pd.read_csv(StringIO(FILE[["town"]].to_csv(lineterminator=",\n")))
    assert list(X) == ["Unnamed: 0", "town", "Unnamed: 2"]
    assert Regressor().fit(X, Y).score(X, Y) > 0.9
