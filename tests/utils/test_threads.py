import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._utils.threads import Workers


def blas_threads(_=None):
    return {
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    }


def test_blas_is_serial_inside_and_restored_after_even_on_error():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert all(seen <= {1} for seen in Workers(2).map(blas_threads, range(4)))
        with pytest.raises(ZeroDivisionError):
            Workers(2).map(lambda task: 1 / task, range(4))
        assert blas_threads() == before


def test_one_task_stays_on_the_calling_thread():
    assert Workers(-1).map(lambda _: threading.get_ident(), [0]) == [
        threading.get_ident()
    ]


def test_verbose_reports_progress_and_the_default_is_silent(data, capsys):
    X, y, _, Q = data
    Regressor().fit(X, y).predict(Q)
    assert capsys.readouterr().out == ""
    model = Regressor(verbose=1).fit(X, y)
    assert "leave-one-out error" in capsys.readouterr().out
    model.predict(Q)
    assert "100%" in capsys.readouterr().out
