"""The parts of the heads' forecast, against their formulas written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw._heads.calendar import field_of
from sklearn_nw._heads.levels import History
from sklearn_nw._heads.series import Series, naming_features
from sklearn_nw._training.clock import Clock
from sklearn_nw._training.origins import Timeline
from sklearn_nw._training.settings import Settings


def timeline(times):
    return Timeline(times, Clock.of(0, times[:, None], Settings(), [{}]))


@given(st.integers(0, 1000))
def test_a_level_is_the_kernel_mean_of_its_series_up_to_the_origin(seed):
    rng = np.random.default_rng(seed)
    times, series = rng.integers(0, 200, 90).astype(float), np.arange(90) % 3
    z, weights, line = rng.normal(size=90), rng.exponential(size=90), timeline(times)
    history, origin = History(series, line), np.sort(times)[60:61]
    cells = history.summed(weights * z), history.summed(weights)
    states = history.states(*cells, np.array([1]), origin)
    seen, clock = (series == 1) & (times <= origin), line.clock
    widths = np.geomspace(clock.step / 2, clock.span, len(states.levels))
    kernels = weights * seen * np.exp(-abs(origin - times) / widths[:, None])
    masses = kernels.sum(axis=1)[:, None] + [0, 10]
    assert_allclose(states.levels[..., 0], (kernels @ z)[:, None] / masses, atol=1e-9)
    roots = np.sqrt(weights * seen * np.exp(-abs(origin - times) / (2 * clock.span)))
    slope = np.polyfit(times, z, 1, w=roots)[0]
    assert states.slopes[-1, -1, 0, 0] == pytest.approx(slope, rel=0.02)


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=60, unique=True))
def test_every_row_is_tried_from_an_origin_before_it(times):
    line = timeline(np.array(times * 2, dtype=float))
    rows, origins = line.rolling(20, 200)
    assert len(rows)
    assert (line.times[rows] > origins).all()
    assert np.isin(origins, times).all()


def test_the_calendar_agrees_with_pandas():
    dates = pd.date_range("1965", "1973")
    days = (dates - pd.Timestamp(0)).days.to_numpy() + 0.3
    names = "day", "month", "days left", "nth weekday", "nth last weekday"
    fields = {name: field_of(days, name) for name in names}
    assert_array_equal(fields["day"] + 1, dates.day)
    assert_array_equal(fields["month"] + 1, dates.month)
    assert_array_equal(fields["days left"], dates.days_in_month - dates.day)
    for name, in_1970, holidays in [
        ("nth weekday", "1970-11-26", "WOM-4THU"),
        ("nth last weekday", "1970-05-25", pd.offsets.LastWeekOfMonth(weekday=0)),
    ]:
        expected = pd.date_range("1965", "1973", freq=holidays)
        same = fields[name] == fields[name][dates == in_1970]
        assert list(dates[same]) == list(expected[expected.month == int(in_1970[5:7])])


def test_a_panels_series_are_named_by_what_tells_its_rows_apart(rng):
    time, shop, item = np.indices((20, 6, 4)).reshape(3, -1).astype(float)
    points = np.c_[time, rng.normal(size=480), rng.integers(2, size=480), shop, item]
    assert sorted(naming_features(points, 0, Settings(categorical=[2]))) == [3, 4]
    series = Series.of([3, 4], points)
    assert len(set(series.numbers(points))) == 24
    assert series.numbers(points[:1] + 99) == -1
