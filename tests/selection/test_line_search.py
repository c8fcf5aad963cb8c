import numpy as np
import pytest

from sklearn_nw._selection import line_search as search


def bowl(centre):
    return lambda log: 1 + (log - centre) ** 2


def test_grid_finds_the_deeper_of_two_dips():
    def error(log):
        return min(bowl(-3)(log) - 0.5, bowl(2)(log))

    assert search.grid_search(error, -5, 5, 0.5) == -3


def test_of_equal_errors_the_widest_wins():
    assert search.grid_search(lambda log: max(log, 1.0), -5, 5, 0.5) == 1


@pytest.mark.parametrize("centre", [-2.1, 0.1, 2.9])
def test_steps_end_beside_the_minimum_and_refining_finds_it(centre):
    def error(log):
        return np.cosh(log - centre)

    assert search.step_downhill(error, 0, 1.0) == round(centre)
    assert search.refine_minimum(error, 0, 1.0, 1e-4) == pytest.approx(centre, abs=1e-3)
    assert search.refine_minimum(bowl(centre), 0, 1.0) == pytest.approx(centre)


def test_small_gains_and_plateaus_are_not_followed():
    assert search.step_downhill(lambda log: 1 - 1e-4 * log, 0, 1.0, gain=1e-3) == 0
    assert search.refine_minimum(lambda log: 1.0, 0.3, 1.0, 0.01) == 0.3


def test_zooming_finds_the_lowest_stair_between_grid_points():
    def stairs(log):
        return np.floor(20 * abs(log - 0.53))

    assert stairs(search.zoom_grid_search(stairs, -4, 4, budget=24)) == 0


def test_more_rows_narrow_the_width_by_theory_unless_detail_appears():
    growth = np.log(32)
    theory = -growth / 5
    assert search.rescale_to_full_data(bowl(theory), -9, growth, 1) == theory
    detail = search.rescale_to_full_data(
        lambda log: 1 - 0.5 * (-4.5 < log < -3.5), -9, growth, 1
    )
    assert -4.5 < detail < -3.5
