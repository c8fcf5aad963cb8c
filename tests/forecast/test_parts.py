"""The parts of the forecast, against their formulas written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw._forecast.axis import Axis
from sklearn_nw._forecast.calendar import field_of
from sklearn_nw._forecast.fitting import fit_forecast
from sklearn_nw._forecast.links import Link
from sklearn_nw._forecast.origins import RollingOrigins
from sklearn_nw._forecast.outliers import find_outliers
from sklearn_nw._forecast.panel import Panel, group_quantiles
from sklearn_nw._training.origins import Timeline
from sklearn_nw._training.series import TimeSeries
from sklearn_nw._training.settings import Settings
from sklearn_nw._training.time_feature import TimeFeature

SEEDS = st.integers(0, 1000)


def timeline(times):
    return Timeline(times, TimeFeature.of(0, times[:, None], Settings(), [{}]).duration)


def ragged(rng):
    """Return 90 rows of three series, with holes and ties, in no order."""
    times, series = rng.integers(0, 200, 90).astype(float), np.arange(90) % 3
    return series, times, rng.normal(size=90), rng.exponential(size=90)


@given(SEEDS, st.booleans())
def test_a_level_and_a_slope_are_those_of_the_kernel_on_the_series_rows(seed, both):
    series, times, z, weights = ragged(np.random.default_rng(seed))
    panel, widths = Panel(series, times), np.array([20.0, 50.0, 1000.0])
    entries = panel.merged(z[None], weights)
    levels, lags, slopes = panel.lines(
        *entries, widths[panel.series], (1, -1)[: 1 + both]
    )
    row = np.argsort(times)[70]
    ages, entry = times[row] - times, panel.of_row[row]
    kernel = weights * (series == series[row]) * ((ages >= 0) | both)
    kernel *= np.exp(-abs(ages) / widths[series[row]])
    assert levels[0, entry] == pytest.approx(np.average(z, weights=kernel))
    assert lags[entry] == pytest.approx(np.average(ages, weights=kernel))
    slope = np.polyfit(times, z, 1, w=np.sqrt(kernel))[0]
    assert slopes[0, entry] == pytest.approx(slope)


@pytest.mark.parametrize("width", [4, 7, 12])
def test_the_moving_average_is_the_classical_one_and_keeps_a_line_to_its_ends(
    width, rng
):
    panel, z = Panel(np.arange(80) // 40, np.arange(80.0) % 40), rng.normal(size=80)
    box = np.convolve(np.ones(width), [1] if width % 2 else [0.5, 0.5]) / width
    if width % 2:  # the ends of the window lie halfway between two entries
        box = np.convolve(box, [0.25, 0.5, 0.25])
    half, expected = len(box) // 2, np.convolve(z[40:], box, "valid")
    found = panel.moving_average(z, np.ones(80), width)
    assert_allclose(found[40 + half : -half], expected, atol=1e-5)
    line = 3 * panel.times * (1 + panel.series)
    assert_allclose(panel.moving_average(line, np.ones(80), width), line, atol=1e-4)


@given(SEEDS, st.floats(0, 1))
def test_group_quantiles_agree_with_pandas(seed, level):
    series, _, z, _ = ragged(np.random.default_rng(seed))
    expected = pd.Series(z).groupby(2 * series).transform("quantile", level)
    assert_allclose(group_quantiles(2 * series, z, level), expected, atol=1e-12)


def test_a_spike_is_measured_from_the_running_median_of_its_own_series(rng):
    panel = Panel(np.arange(200) // 100, np.arange(200.0) % 100)
    z = rng.normal(1000 * panel.series)
    z[[50, 99, 100]] += 50
    medians = pd.Series(z).rolling(7, center=True).median()
    spikes = find_outliers(panel, z)[0]
    assert_array_equal(np.flatnonzero(spikes), [50, 99, 100])
    assert spikes[50] == pytest.approx(z[50] - medians[50])


@given(SEEDS)
def test_every_target_is_tried_from_an_earlier_origin_in_its_own_series(seed):
    panel = Panel(*ragged(np.random.default_rng(seed))[:2])
    trials = RollingOrigins(panel)
    assert_array_equal(panel.series[trials.origins], panel.series[trials.targets])
    assert set(panel.series[trials.targets]) == {0, 1, 2}
    assert trials.horizons.min() > 0


def forecast_of(series, days, y, weights):
    """Return each of three series' next ten days after the 200th."""
    axis = Axis.of(series, 86_400 * days, {"origin": 0.0})
    effects = {link: np.full(len(y), link.neutral) for link in map(Link, (False, True))}
    forecast = fit_forecast(axis, series, 86_400 * days, y, weights, effects)[0]
    series, days = np.indices((3, 10)).reshape(2, -1)
    return forecast(series, 86_400 * (days + 200), [np.zeros(30), np.ones(30)])[0]


@pytest.mark.slow
@given(SEEDS)
def test_a_series_unit_and_the_order_of_the_rows_change_no_forecast(seed):
    rng = np.random.default_rng(seed)
    series, days, z, weights = ragged(rng)
    y, units = 10 + z + 3 * (days % 7 == 0), 10.0 ** rng.integers(-9, 9, 3)
    order = rng.permutation(90)
    scaled = series, days, y * units[series], weights / units[series]
    found = forecast_of(*(own[order] for own in scaled))
    assert_allclose(
        found, forecast_of(series, days, y, weights) * units.repeat(10), 1e-6
    )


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
    settings = Settings(categorical=[2])
    series = TimeSeries.of(
        TimeFeature.of(0, points, settings, [{}] * 5), points, time, settings
    )
    assert sorted(series.features) == [3, 4]
    assert len(set(series.locate(points).series)) == 24
    assert series.locate(points[:1] + 99).series == -1
