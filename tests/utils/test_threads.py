import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._utils.progress import STAGE, setting
from sklearn_nw._utils.threads import COMPILED, N_JOBS, map_tasks, n_threads


def blas_threads(_=None):
    return {
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    }


@pytest.fixture
def two_blas_threads():
    """With the suite's single thread, no test of our limit could fail."""
    original = threadpool_limits(2, "blas")
    # No other thread can set a limit until this one has left a block of its own.
    with threadpool_limits(2, "blas"):
        assert blas_threads() == {2}
    yield
    with original:
        pass


def test_blas_is_serial_inside_and_restored_after_even_on_error(two_blas_threads):
    before = blas_threads()
    with setting(N_JOBS, 2):
        assert map_tasks(blas_threads, range(4)) == [{1}] * 4
        with pytest.raises(ZeroDivisionError):
            map_tasks(lambda task: 1 / task, range(4))
    assert blas_threads() == before


def test_one_task_stays_on_the_calling_thread():
    with setting(N_JOBS, -1):
        idents = map_tasks(lambda _: threading.get_ident(), [0])
    assert idents == [threading.get_ident()]


def test_a_pools_task_starts_no_threads_and_keeps_the_choice_to_compile():
    with setting(N_JOBS, 2), setting(COMPILED, True):
        seen = map_tasks(lambda _: (n_threads(), COMPILED.get()), range(4))
    assert seen == [(1, True)] * 4


def test_a_call_that_fails_leaves_no_settings_behind(data):
    model = Regressor(bandwidth=1, n_jobs=2, verbose=1).fit(*data[:2])
    with pytest.raises(ValueError, match="features"):
        model.predict([[0.0] * 17])
    assert (N_JOBS.get(), STAGE.get()) == (None, None)


def test_calls_that_overlap_leave_the_limit_as_it_was(two_blas_threads):
    entered, released = threading.Event(), threading.Event()

    def first_in_first_out():
        map_tasks(lambda _: (entered.set(), released.wait(5)), range(2))

    before, first = blas_threads(), threading.Thread(target=first_in_first_out)
    first.start()
    assert entered.wait(5) and blas_threads() == {1}
    map_tasks(lambda _: (released.set(), first.join()), range(2))
    assert blas_threads() == before


def test_another_thread_can_set_a_limit_after_a_fit(two_blas_threads, data):
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    Regressor().fit(*data[:2])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, 1), (3, 3), (-1, joblib.cpu_count())]
)
def test_n_jobs_counts_threads_whatever_the_back_end(n_jobs, expected):
    with joblib.parallel_config("sequential", n_jobs=5), setting(N_JOBS, n_jobs):
        assert n_threads() == expected
