"""Series whose future is known: closed days, steps, shocks, and unlike neighbours."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import AttentionRegressor
from tests.formula import inside

pytestmark = pytest.mark.slow


def dates(n, step="D", start="2020"):
    return pd.DataFrame({"date": pd.date_range(start, periods=n, freq=step)})


def long_table(n, step, n_series):
    """Return the rows by date, and then by series."""
    return dates(n, step).merge(
        pd.Series(list("abcdefghij")[:n_series], name="shop"), "cross"
    )


def fitted(X, y):
    """Fit as many rows as y has, and return the rest as queries."""
    return AttentionRegressor().fit(X[: len(y)], y), X[len(y) :]


def forecast(X, y):
    model, Q = fitted(X, y)
    return model.predict(Q)


def test_a_closed_day_stays_closed_while_the_others_grow(rng):
    X, mean = dates(820), 100 + 0.5 * np.arange(820)
    is_open = (X.date.dt.day_of_week < 6).to_numpy()
    found = forecast(X, (rng.normal(mean, 3) * is_open)[:730])
    assert np.abs(found[~is_open[730:]]).max() < 5
    assert_allclose(found[is_open[730:]], mean[730:][is_open[730:]], rtol=0.02)


def test_a_shock_in_one_year_is_no_season(rng):
    y = rng.normal(100, 3, 60)
    y[50:53] += 200
    assert forecast(dates(72, "MS"), y).max() < 130


def test_a_peak_in_both_years_is_a_season(rng):
    found = forecast(
        dates(36, "MS"), rng.normal(100 + 70 * (np.arange(24) % 12 == 11), 2)
    )
    assert found[-1] >= 150
    assert_allclose(found[:-1], 100, atol=8)


def test_two_weeks_show_the_weekend(rng):
    X = dates(21)
    mean = 100 + 50 * (X.date.dt.day_of_week > 4)
    assert_allclose(forecast(X, rng.normal(mean[:14], 2)), mean[14:], atol=15)


def test_a_holiday_that_is_given_as_a_column_has_its_whole_effect(rng):
    X = dates(1461)
    X["easter"] = X.date.map(pd.offsets.Easter().is_on_offset)
    mean = 100 + 80 * X.easter
    assert_allclose(forecast(X, rng.normal(mean[:1096], 5)), mean[1096:], atol=10)


def test_a_step_is_no_slope(rng):
    y = rng.normal(20 + 100 * (np.arange(400) >= 385), 2)
    assert_allclose(forecast(dates(460), y), 120, atol=5)


def test_a_set_price_stays():
    model, Q = fitted(dates(460), 10.0 + 2 * (np.arange(400) >= 386))
    assert_allclose(model.predict(Q), 12, atol=0.05)
    assert inside(12, model.predict_interval(Q)).all()


def test_an_exact_line_goes_on():
    assert_allclose(
        forecast(dates(120), 10.0 + np.arange(100)), np.r_[110:130], atol=0.05
    )


@pytest.mark.parametrize("first", [0, 1])
def test_compound_growth_goes_on_despite_an_early_zero(first, rng):
    mean = 20 * 1.04 ** np.arange(72)
    y = (mean * rng.normal(1, 0.02, 72))[:60]
    y[0] *= first
    assert_allclose(forecast(dates(72, "MS"), y), mean[60:], rtol=0.08)


def test_rare_sales_keep_their_mean(rng):
    pasts = rng.poisson(0.08, (10, 365))
    totals = np.array([forecast(dates(455), y).sum() for y in pasts])
    errors = [np.abs(own - 7.2).mean() for own in (totals, 90 * pasts.mean(axis=1))]
    assert errors[0] < errors[1] + 0.9


def test_an_incomplete_last_month_does_not_end_the_growth(rng):
    mean = 100 + 5 * np.arange(48)
    model, Q = fitted(dates(48, "MS"), np.r_[rng.normal(mean[:35], 3), 20])
    assert_allclose(model.predict(Q), mean[36:], atol=15)
    assert inside(mean[36:], model.predict_interval(Q)).all()


def test_a_mistyped_year_does_not_move_the_last_date(rng):
    X, mean = dates(48, "MS"), 100 + 5 * np.arange(48)
    X.loc[25, "date"] = pd.Timestamp("2202-02")
    assert_allclose(forecast(X, rng.normal(mean[:40], 3)), mean[40:], atol=15)


def test_rows_that_resume_after_a_shutdown_are_not_taken_as_mistyped(rng):
    X = dates(140, "D").drop(range(120, 131))
    y = rng.normal(np.r_[np.full(120, 10), 20, 20, 20], 0.1)
    assert_allclose(forecast(X, y), 20, atol=1)


@pytest.mark.parametrize("days", [30, 35, 42, 50, 56, 84, 100])
def test_a_step_that_is_no_number_of_months_keeps_its_length(days):
    y = 10.0 + np.arange(46)
    assert_allclose(forecast(dates(46, f"{days}D"), y[:40]), y[40:], atol=0.02)


@pytest.mark.parametrize("stamps", [("MS", "ME"), ("ME", "MS")])
def test_any_day_of_a_month_names_that_month(stamps, rng):
    past, later = (dates(72, step) for step in stamps)
    mean = 100 + 70 * (np.arange(72) % 12 == 11)
    found = forecast(pd.concat([past[:60], later[60:]]), rng.normal(mean[:60], 2))
    assert_allclose(found, mean[60:], atol=6)


def test_a_series_that_has_ended_does_not_revive(rng):
    y = rng.poisson(rng.uniform(20, 60, 10), (200, 10))
    y[-20:, 3] = 0
    found = forecast(long_table(260, "D", 10), y.ravel()).reshape(60, 10)
    assert found[:, 3].max() < 5
    assert_allclose(found[-1, :3], y[:, :3].mean(axis=0), rtol=0.15)


def test_a_series_that_reports_late_is_forecast_from_its_own_last_date(rng):
    X = long_table(100, "W", 6)
    week, grows = np.arange(600) // 6, X.shop == "c"
    mean = np.where(grows, 101 + 2 * week, 150)
    missing = grows & (week >= 88)
    model = AttentionRegressor().fit(X[~missing], rng.normal(mean[~missing], 3))
    assert_allclose(model.predict(X[missing]), mean[missing], atol=10)


def test_series_of_unlike_sizes_have_their_own_seasons_and_intervals(rng):
    month, size = np.indices((72, 4)).reshape(2, -1)
    mean = 30.0**size * (1 + 0.3 * np.sin(np.pi * month / 6 + 1.5 * size))
    model, Q = fitted(long_table(72, "MS", 4), (mean * rng.normal(1, 0.03, 288))[:240])
    errors = np.abs(model.predict(Q) / mean[240:] - 1).reshape(12, 4)
    assert errors.mean(axis=0).max() < 0.04
    widths = np.ptp(model.predict_interval(Q), axis=1) / (3.29 * 0.03 * mean[240:])
    assert 0.6 < widths.reshape(12, 4).mean(axis=0).min() <= widths.max() < 3


def test_series_of_unlike_noise_have_their_own_intervals(rng):
    noise = np.array([1, 1, 30])
    y = rng.normal(300, noise, (360, 3))
    model, Q = fitted(long_table(360, "D", 3), y[:300].ravel())
    ends = model.predict_interval(Q)
    assert (np.ptp(ends, axis=1).reshape(60, 3) < 2 * 3.29 * noise).all()
    assert inside(y[300:].ravel(), ends).reshape(60, 3).mean(axis=0).min() > 0.78


@pytest.mark.parametrize("days", [(1, 4), (5, 6)])
@pytest.mark.parametrize("n", [100, 101])
def test_two_days_a_week_are_told_apart(days, n, rng):
    X = dates(400)
    X = X[X.date.dt.day_of_week.isin(days)]
    mean = 100 + 50 * (X.date.dt.day_of_week == days[1])
    assert_allclose(forecast(X, rng.normal(mean[:n], 2)), mean[n:], atol=4)


def test_monthly_rows_on_both_sides_of_the_first_day_keep_their_months(rng):
    X, month = dates(72, "MS"), np.arange(72)
    X["date"] += pd.to_timedelta(rng.integers(-2, 3, 72), "D")
    mean = 100 + 70 * (month % 12 == 11) + 2 * month
    assert_allclose(forecast(X, rng.normal(mean[:60], 2)), mean[60:], atol=10)


def test_series_that_report_on_days_of_their_own_are_found(rng):
    X, (month, shop) = long_table(30, "MS", 5), np.indices((30, 5)).reshape(2, -1)
    X["date"] += pd.to_timedelta(shop, "D")
    mean = 200 + 2 * (shop - 2) * month
    assert np.abs(forecast(X, rng.normal(mean[:120], 2)) - mean[120:]).mean() < 3


def test_a_label_names_the_series_before_a_number_that_goes_with_it(rng):
    X, shop = long_table(110, "D", 4), np.arange(440) % 4
    X.insert(0, "staff", shop + (np.arange(440) >= 400))
    found = forecast(X, rng.normal(30 + 100 * shop[:400]))
    assert_allclose(found, 30 + 100 * shop[400:], atol=3)


def test_a_series_that_ended_long_ago_is_one_like_any_other():
    X = long_table(70, "D", 2)
    X.loc[0] = pd.Timestamp("2002"), "old"
    assert_allclose(forecast(X, np.arange(120.0)), np.r_[120:140], atol=0.5)


def test_a_weekly_series_that_ended_a_month_ago_does_not_revive(rng):
    y = rng.poisson(40, (100, 6))
    y[-4:, 0] = 0
    assert forecast(long_table(112, "W", 6), y.ravel())[::6].max() < 5


def test_a_closed_day_stays_closed_despite_a_refund_and_a_feature(rng):
    X = dates(820).assign(z=rng.normal(size=820))
    is_open = (X.date.dt.day_of_week < 6).to_numpy()
    mean = (100 + 0.5 * np.arange(820) + 10 * X.z.to_numpy()) * is_open
    y = rng.normal(mean, 3 * is_open)[:730]
    y[0] = -1
    assert_allclose(forecast(X, y), mean[730:], rtol=0.05, atol=5)


def test_a_shock_of_half_a_year_is_no_season_either(rng):
    y = rng.normal(100, 3, 60)
    y[48:54] += 200
    assert forecast(dates(72, "MS"), y).max() < 130
