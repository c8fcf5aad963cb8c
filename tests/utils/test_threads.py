import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._utils.threads import Workers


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
    assert Workers(2).map(blas_threads, range(4)) == [{1}] * 4
    with pytest.raises(ZeroDivisionError):
        Workers(2).map(lambda task: 1 / task, range(4))
    assert blas_threads() == before


def test_one_task_stays_on_the_calling_thread():
    assert Workers(-1).map(lambda _: threading.get_ident(), [0]) == [
        threading.get_ident()
    ]


def test_calls_that_overlap_leave_the_limit_as_it_was(two_blas_threads):
    entered, released = threading.Event(), threading.Event()

    def first_in_first_out():
        Workers().map(lambda _: (entered.set(), released.wait(5)), range(2))

    before, first = blas_threads(), threading.Thread(target=first_in_first_out)
    first.start()
    assert entered.wait(5) and blas_threads() == {1}
    Workers().map(lambda _: (released.set(), first.join()), range(2))
    assert blas_threads() == before


def test_another_thread_can_set_a_limit_after_a_fit(two_blas_threads, data):
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    Regressor().fit(*data[:2])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}


def test_n_jobs_counts_threads_whatever_the_back_end():
    with joblib.parallel_config("sequential", n_jobs=5):
        assert [Workers(n).n_threads for n in (None, 3, -1)] == [
            1,
            3,
            joblib.cpu_count(),
        ]
