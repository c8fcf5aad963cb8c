"""Dates in text give the model that real dates give, or a message with the cause."""

import datetime as dt
import pickle
import re
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw import AttentionClassifier, AttentionRegressor, smooth
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._tables.spellings import ORDERS, UNAMBIGUOUS

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")

DAYS = pd.Series(pd.date_range("2019-11-02", periods=60, freq="11D"))
MOMENTS = DAYS + pd.to_timedelta(np.arange(60) * 4801 % 86_400, "s")
MONTHS = pd.Series(pd.date_range("2015", periods=60, freq="MS"))
YEARS = (1678, 2261) if pd.__version__ < "3" else (1000, 9999)
Y = np.sin(np.arange(60) / 5)


def table(cells):
    return pd.DataFrame({"when": cells})


def as_read(cells):
    """The imputer returns text as the dates that it holds."""
    return Imputer(bandwidth=1).fit_transform(table(cells))["when"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "form"),
    [
        *(
            (DAYS, form)
            for form in [
                "%Y-%m-%d",
                "%Y/%m/%d",
                "%d%b%Y",
                "%d%b%y",
                "%Y-%b-%d",
                "%d %B %Y",
                "%d-%b-%y",
                "%b %d, %Y",
                "%A, %B %d, %Y",
                "%d/%m/%Y",
                "%m/%d/%Y",
                "%d. %m. %Y",
                "%d.%m.%Y",
                "%m-%d-%Y",
                "%d/%m/%y",
                "%m/%d/%y",
                " %d/%m/%Y\xa0",
                "%Y. %m. %d.",
                "%G-W%V-%u",
            ]
        ),
        *(
            (MOMENTS, form)
            for form in [
                "%Y-%m-%d %H:%M:%S",
                "%Y-%m-%dT%H:%M:%S.%f",
                "%d/%m/%Y %H:%M:%S",
                "%m/%d/%Y %I:%M:%S %p",
                "%Y-%m-%d %I:%M:%S %p",
                "%d%b%Y:%H:%M:%S",
                "%Y%m%dT%H%M%S",
                "%a %b %d %H:%M:%S %Y",
                "%Y%m%d %H:%M:%S",
                "%d.%m.%Y, %H:%M:%S",
            ]
        ),
        *((MONTHS, form) for form in ("%Y-%m", "%b %Y", "%m/%Y", "%B %Y", "%d-%b-%y")),
    ],
)
def test_each_spelling_gives_the_dates(times, form):
    texts = times.dt.strftime(form)
    for cells in (texts, texts.str.upper()):
        assert_array_equal(as_read(cells), times)


@given(
    st.lists(
        st.datetimes(*(dt.datetime(year, 1, 1) for year in YEARS)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d", "%d %b %Y", "%Y.%m.%d"]),
    st.sampled_from([" %H:%M:%S.%f", " %I:%M:%S.%f %p"]),
)
def test_a_date_is_read_as_it_was_written_or_refused(times, day, clock):
    texts = [time.strftime(day + clock) for time in times]
    settled = any(t.day > 12 for t in times) or all(t.day == t.month for t in times)
    if settled or "/" not in day:
        assert as_read(texts).tolist() == times
    else:
        with pytest.raises(ValueError, match="day, month or year first"):
            as_read(texts)


@st.composite
def spellings(draw):
    """Fill any listed spelling with separators, a time of day and an offset."""
    spelling = draw(st.sampled_from([*UNAMBIGUOUS, *chain(*ORDERS.values())]))
    clock = draw(st.sampled_from(["", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p"]))
    zone = draw(st.sampled_from(["", "%z", " GMT%z"])) if clock else ""
    spelling = spelling.replace(" ", draw(st.sampled_from("-/. "))).replace("M?", "")
    assume(spelling not in ("%Y.%m", "%m.%Y"))  # those are numbers
    month = draw(st.sampled_from(["%b", "%B"]))
    return spelling.replace("%b", month).replace("%X", clock + zone)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.lists(
        st.datetimes(dt.datetime(1969, 1, 1), dt.datetime(2068, 1, 1)),
        min_size=1,
        max_size=5,
    ),
    st.integers(-48, 56),
    spellings(),
)
def test_any_listed_spelling_is_read_as_python_reads_it_or_refused(times, n, spelling):
    zone = dt.timezone(dt.timedelta(minutes=15 * n))
    texts = [time.replace(tzinfo=zone).strftime(spelling) for time in times]
    try:
        found = as_read(texts).tolist()
    except ValueError as error:
        assert re.search("year first|century", str(error))
        assert "%y" in spelling or spelling[:2] in ("%d", "%m")
        return
    # A two-digit year is taken to stand last, unless that cannot be.
    if not spelling.startswith("%y"):
        assert found == [dt.datetime.strptime(text, spelling) for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        Regressor(bandwidth="20D"),
        Classifier(),
        AttentionRegressor(max_iter=3, random_state=0),
        AttentionClassifier(max_iter=3, random_state=0),
    ],
)
def test_one_row_is_read_in_the_order_that_fit_found(model):
    y, texts = (Y > 0).astype(int), DAYS.dt.strftime("%d/%m/%Y")
    name = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model.fit(table(DAYS), y), name)(table(DAYS))
    answer = getattr(pickle.loads(pickle.dumps(model.fit(table(texts), y))), name)
    assert_allclose(answer(table(["02/11/2019"])), expected[:1], atol=1e-5)
    for cells in (texts, DAYS, DAYS.astype(str), DAYS.dt.strftime("%b %d %Y")):
        assert_allclose(answer(table(cells)), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"'10/17/2020' in row 0.*another order"):
        answer(table(["10/17/2020"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Kolkata", "Europe/Paris", "America/Denver"]
)
@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%d/%m/%Y %X GMT%z"]
)
def test_offsets_give_the_instants_and_the_local_clock(zone, form):
    times = MOMENTS.dt.tz_localize("UTC").dt.tz_convert(zone)
    read = as_read(times.dt.strftime(form))
    assert (read == times).all()
    assert_array_equal(read.dt.hour, times.dt.hour)


@pytest.mark.parametrize(
    "text",
    [
        "2021-05-14 16:30 GMT +05:30",
        "2021-05-14 06:00:00-05",
        "2021-05-14T06:00-05:00",
        "2021-05-14 06:00-05:00",
        "'2021-05-14 06:00 -05:00",
        "2021-05-14 12:00 UTC+1",
        "20210514T1300+0200",
        "Fri May 14 13:00:00 +0200 2021",
        "Fri May 14 2021 13:00:00 GMT+0200 (Central European Summer Time)",
        "May 14th, 2021 at 11:00 a.m. UTC",
    ],
)
def test_an_offset_is_neither_dropped_nor_reversed(text):
    assert as_read([text])[0] == pd.Timestamp("2021-05-14 11:00Z")


def test_a_column_may_mix_spellings_that_leave_no_doubt():
    cells = ["2021-09-14", "14 Sept 2021", "September 14, 2021", "14/09/21", "20210914"]
    assert (as_read([*cells, "2021-09-14T00:00:00.0"]) == "2021-09-14").all()


def test_rows_from_several_zones_are_in_utc():
    read = as_read(
        ["2020-01-01 12:00+01:00", "2020-01-01 12:00-07:00", "2020-01-01T12Z"]
    )
    assert read.dt.hour.tolist() == [11, 19, 12]


def test_quarters_times_of_day_and_extremes():
    quarters = pd.to_datetime(["2020-04-01", "2021-10-01"])
    for cells in (
        ["2020q2", "2021Q4"],
        ["2020M04", "2021M10"],
        ["2020-04-01T00", "2021-10-01 00"],
        ["Q2 2020", "2021-Q4"],
        ["2020 W14-3", "2021-W39-5"],
    ):
        assert_array_equal(as_read(cells), quarters)
    hours = pd.to_timedelta(["00:30:00", "13:45:00"])
    for cells in (
        ["0:30", "13:45"],
        ["12:30 AM", "1:45:00 pm"],
        ["00:30Z", "13:45:00+00"],
    ):
        assert_array_equal(as_read(cells), hours)
    spans = pd.to_timedelta(["4 days 19:24:00", "-1h", None])
    for cells in (
        spans.astype(str),
        [spans[0].to_pytimedelta(), spans[1], " "],
        [str(own.to_pytimedelta()) for own in spans[:2]],
    ):
        assert_array_equal(as_read(cells)[:2], spans[:2])
    fine = ["2020-01-01 00:00:00.000000001", "2020-01-01 00:00:00.000000003"]
    assert_array_equal(as_read(fine), pd.to_datetime(fine))
    last = YEARS[1]
    for end in (
        f"{last}-12-31",
        f"{last}-12-31 23:59:59.9999999",
        f"{last}-01-01 00:00:00.5",
    ):
        assert as_read([end, *fine]).dt.year.tolist() == [last, 2020, 2020]


@pytest.mark.slow
@pytest.mark.parametrize("gap", ["", " ", "NA", "NaT", "null", None])
def test_a_blank_among_dates_is_a_gap(gap):
    clean = table(DAYS.mask(DAYS.index == 7))
    expected = Regressor().fit(clean, Y).predict(clean)
    for cells in (DAYS.astype(str), DAYS):
        X = table(cells.astype(object).mask(DAYS.index == 7, gap))
        model = Regressor().fit(X, Y)
        assert_allclose(model.predict(X), expected)
        assert_allclose(model.predict(X[7:8]), expected[7])


GOOD = DAYS.dt.strftime("%d/%m/%Y").tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*GOOD, "Total"], "'Total' in row 60.*not a date"),
        ([*DAYS, "Total"], "'Total' in row 60.*not a date"),
        (["when", *DAYS.astype(str)], "'when' in row 0.*not a date"),
        ([*GOOD, "30/02/2020"], "'30/02/2020' in row 60.*not a date"),
        ([*GOOD, "43831"], "'43831' in row 60"),
        ([*GOOD, "10/17/2020"], "'10/17/2020' in row 60.*another order"),
        (["01/02/2020", "03/04/2020"], "'01/02/2020'.*first.*format="),
        (DAYS.dt.strftime("%y-%m-%d"), "'19-11-02'.*year first"),
        (["17/10/45", "18/11/72"], "'17/10/45'.*either century"),
        (MONTHS.dt.strftime("%b-%y"), "'Jan-15'.*a year"),
        (["17. Oktober 2020", "3. März 2021"], "Oktober.*English"),
        (["2020年10月17日"], "not a date that can be read"),
        (["2020-01-02 10:00 EST"], "EST.*offset"),
        (["2021-01-14 13:00 EST-0500"], "EST.*offset"),
        (["2021-05-15 10:00-11:00", "2021-05-15 09:00-10:00"], "slot of time"),
        (["2021-05-14 22:00-23:00", "2021-05-15 10:00-11:00"], "with its format"),
        (["May 14, 2021 at 10:00-11:00", "May 15, 2021  9AM -10"], "slot of time"),
        (["2021-05-14 10:00-11:00 (Room A)"], "with its format"),
        (["May 14 - 16, 2021", "Jun 3 - 5, 2021"], "with its format"),
        (["14/05 09:00", "15/05 10:00"], "a year"),
        (["May 14 13:05:10"], "a year"),
        (["Fri 14 May"], "a year"),
        (["14_05_2021"], "with its format"),
        (["13:00:00+02"], "with its format"),
        (["2021-05-14", "-2021-05-15"], "row 1"),
        (["14/05/2021 10:00 - 11:00", "15/05/2021 9:00 to 9:30"], "with its format"),
        (["Fri May 14 2021 13:00:00 CEST (Central European Summer Time)"], "offset"),
        (["2020-01-01", "today"], "'today' in row 1"),
        (["2020-01-01", "12:30"], "a day"),
        ([*GOOD, "17/10/2020 10:00+01:00"], "row 60.*zone"),
        (["25:30:00", "01:10:00"], "'25:30:00'.*durations"),
        (["1:23.4", "1:25.0"], "'1:23.4'.*durations"),
        (MONTHS.dt.strftime("%y-%m-%d"), "'15-01-01'.*year first"),
        (DAYS.dt.strftime("%y-%b-%d"), "'19-Nov-02'.*year first"),
        (["Januar 2000", "Februar 2000"], "English"),
        (["25-Jan-19 03.07.09.000000 PM"], "with its format"),
        (["15:07 25/01/2019"], "row 0"),
        (["2019-01-25_15-07-09", "20190125_150709"], "with its format"),
        ([dt.datetime(2020, 2, 1), "17/01/2020"], "swapped day and month"),
    ],
)
def test_what_cannot_be_told_is_refused_unless_declared(cells, message):
    X, y = table(cells), np.arange(len(cells))
    with pytest.raises(ValueError, match=f"column 'when' of X.*{message}"):
        Regressor().fit(X, y)
    model = Regressor(bandwidth=0.05, categorical_features=["when"]).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        ["May", "June", "March"],
        ["Mon", "Tue", "Sat"],
        ["3-5", "6-8", "10-12"],
        ["2015-16", "2016-17", "2019/20"],
        ["1990-1999", "2000-2009"],
        ["4:3", "16:9"],
        ["08:00-12:00", "12:00-16:00"],
        ["Mon 08:00", "Tue 09:00"],
        ["1.2.3", "2.0.1"],
        ["1A", "2A", "10A"],
        ["now", "today"],
        ["Q1", "Q2"],
        ["Q1.1", "Q2.1.10", "Audi Q3 2019"],
        ["2000-1", "2000-2", "2001-1"],
        ["2:31:1", "2:60:1"],
        ["INV-2020-01", "INV-2020-02"],
        ["1_1", "1_2", "2019_1"],
    ],
)
def test_labels_that_a_parser_would_take_stay_labels(labels):
    assert as_read(labels * 3).tolist() == labels * 3


def test_dates_in_text_serve_smooth_arrays_and_the_imputer():
    texts, expected = DAYS.dt.strftime("%m/%d/%Y"), smooth(DAYS, Y, bandwidth="20D")
    for x in (texts, texts.tolist(), pl.Series(texts), pd.Index(texts)):
        assert_allclose(smooth(x, Y, bandwidth="20D"), expected)
    assert smooth(texts, Y, "11/02/2019", bandwidth="20D") == pytest.approx(expected[0])
    X = texts.to_numpy()[:, None]
    assert_allclose(Regressor(bandwidth="20D").fit(X, Y).predict(X), expected)
    gapped = pl.DataFrame({"t": ["13/01/2020", " ", "15/01/2020"], "x": [0.0, 1, 2]})
    filled = Imputer(bandwidth=1).fit_transform(gapped)
    assert filled["t"].to_list() == [dt.datetime(2020, 1, d) for d in (13, 14, 15)]
