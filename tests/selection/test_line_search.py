import numpy as np
import pytest

from sklearn_nw._selection.line_search import line_search
from sklearn_nw._selection.search import factor_for_more_rows


def bowl(centre):
    return lambda log: 1 + (log - centre) ** 2


def test_a_grid_finds_the_deeper_of_two_dips_and_keeps_to_its_ends():
    def error(log):
        return min(bowl(-3)(log) - 0.5, bowl(2)(log))

    assert line_search(error, -5, 5, 0.5) == -3
    assert line_search(error, 0, 1, 0.5) == 1


def test_of_equal_errors_the_widest_wins():
    assert line_search(lambda log: max(log, 1.0), -5, 5, 0.5) == 1


@pytest.mark.parametrize("centre", [-2.1, 0.1, 2.9])
def test_steps_from_one_point_end_beside_the_minimum_and_refining_finds_it(centre):
    def error(log):
        return np.cosh(log - centre)

    assert line_search(error, 0, 0, 1.0) == round(centre)
    found = line_search(error, 0, 0, 1.0, precision=1e-4)
    assert found == pytest.approx(centre, abs=1e-3)
    assert line_search(bowl(centre), 0, 0, 1.0, precision=0.2) == pytest.approx(centre)


def test_small_gains_and_plateaus_are_not_followed():
    assert line_search(lambda log: 1 - 1e-4 * log, 0, 0, 1.0, gain=1e-3) == 0
    assert line_search(lambda log: 1.0, 0.3, 0.3, 1.0, precision=0.01) == 0.3


def test_more_rows_narrow_the_width_by_theory_unless_detail_appears():
    growth = np.log(32)
    theory, tried = -growth / 5, []
    found = factor_for_more_rows(
        lambda log: tried.append(log) or bowl(theory)(log), -9, growth, 1
    )
    assert found == theory
    assert len(tried) == 2
    detail = factor_for_more_rows(
        lambda log: 1 - 0.5 * (-4.5 < log < -3.5), -9, growth, 1
    )
    assert -4.5 < detail < -3.5
