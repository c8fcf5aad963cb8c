"""A label is the same whatever its padding, Unicode form or type."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from sklearn_nw import AttentionClassifier, AttentionRegressor, ReliabilityWarning
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonRegressor as Regressor

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")

CLASSIFIERS = [Classifier, lambda **more: AttentionClassifier(max_iter=2, **more)]
POINTS = np.tile([[0.0], [1.0]], (10, 1))


def table(cells):
    return pd.DataFrame({"code": cells})


@pytest.mark.slow
@pytest.mark.parametrize("model", [Regressor(), AttentionRegressor(max_iter=2)])
@pytest.mark.parametrize(
    ("known", "asked"),
    [
        (["Paris", "Lyon"], ["Paris ", "\xa0Lyon"]),
        ([" Paris", " Lyon"], ["\ufeffParis", "Lyon"]),
        (["Paris", "New York"], ["paris", "NEW\xa0YORK"]),
        (["Zürich", "Åre"], ["Zu\u0308rich", "A\u030are"]),
        ([0.1, 0.3], np.float32([0.1, 0.3])),
        (np.float32([0.1, 0.3]), ["0.1", "0.3"]),
        ([1, 5], ["1", "5.0"]),
        (["1", "5"], [1, 5]),
        (["1", "2", "B"], [1.0, 2.0]),
        ([2, "B"], ["2", "b"]),
        (["007", "B"], [7]),
        (["2020-01-02", "never"], [dt.date(2020, 1, 2)]),
        ([2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
        ([True, False], ["TRUE", "false"]),
        (["True", "False"], [True, False]),
        ([b"a", b"b"], ["a", "b"]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.to_datetime(["2020-01-02", "2020-01-03"]), ["2020-01-02", "3 Jan 2020"]),
    ],
)
def test_a_respelled_label_gets_that_labels_answer(model, known, asked):
    X = table(pd.Categorical([*known] * 15))
    answers = model.fit(X, [*range(len(known))] * 15).predict(X[: len(asked)])
    assert_allclose(answers, range(len(asked)), atol=0.2)
    assert_allclose(model.predict(table(asked)), answers, atol=1e-6)


def test_twins_are_one_level_and_blanks_are_gaps_in_fit():
    dirty = table([2, "2", " 2", "Zürich", "Zu\u0308rich ", "B", " ", ""] * 3)
    clean = table(["2", "2", "2", "Zürich", "Zürich", "B", None, None] * 3)
    y = np.arange(24) % 8
    assert_array_equal(
        Regressor().fit(dirty, y).predict(dirty),
        Regressor().fit(clean, y).predict(clean),
    )


def test_a_label_that_matches_two_is_new():
    model = Regressor(bandwidth=0.1)
    with pytest.warns(ReliabilityWarning, match="'code'.*'us' and 'US'"):
        model.fit(table(["us", "US", "fr"]), [0, 3, 9])
    assert_allclose(model.predict(table(["us ", "US", "FR"])), [0, 3, 9], atol=1e-9)
    with pytest.warns(ReliabilityWarning, match="'code'"):
        assert_allclose(model.predict(table(["Us"])), 4)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_imputer_fills_blanks_and_batches_of_another_type(library):
    X = library(
        {"code": ["1", "2", "B", "1", "2", "B", " "], "x": [0.0, 1, 2, 0, 1, 2, 2]}
    )
    imputer = Imputer(bandwidth=0.1).fit(X)
    assert np.asarray(imputer.transform(X)["code"]).tolist() == list("12B12BB")
    batch = library({"code": [1, None], "x": [0.0, 2]})
    assert np.asarray(imputer.transform(batch)["code"]).tolist() == ["1", "B"]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_twins_in_y_are_one_class(classifier):
    y = ["yes ", "no"] * 9 + ["yes", " no"]
    with pytest.warns(DataConversionWarning, match="scorers"):
        model = classifier().fit(POINTS, y)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(POINTS, y) == 1
    with pytest.warns(ReliabilityWarning, match="y has the labels 'yes' and 'Yes'"):
        classifier().fit(POINTS, ["yes", "Yes"] * 10)
    with pytest.raises(ValueError, match="blank, in row 19"):
        classifier().fit(POINTS, [*y[:19], " "])
    mixed = pd.Series([2, "B", "2", "B"] * 5)
    assert classifier().fit(POINTS, mixed).predict(POINTS[:2]).tolist() == ["2", "B"]


def test_classes_keep_the_spelling_that_a_scorer_will_see():
    y = [" >50K", " <=50K"] * 10
    assert accuracy_score(y, Classifier().fit(POINTS, y).predict(POINTS)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize(
    "labels",
    [
        pd.array([True, False], "boolean"),
        pd.array([2**60 + 1, 2**60], "Int64"),
        pd.array([2**60 + 1, 2**60], "int64[pyarrow]"),
        pd.array(["2", "1"], "string"),
        pd.array([7, 3], object),
        pd.Categorical([7, 3]),
        pd.to_datetime(["2021-01-01", "2020-01-01"]),
        pd.to_datetime(["2021-01-01", "2020-01-01"], utc=True),
        [dt.date(2021, 1, 1), dt.date(2020, 1, 1)],
    ],
)
def test_classes_are_the_labels_as_given_and_take_weights(classifier, labels):
    y = pd.concat([pd.Series(labels)] * 10)
    model = classifier().fit(POINTS, y)
    assert list(model.classes_) == [labels[1], labels[0]]
    assert model.classes_.dtype.kind != "f"
    assert model.score(POINTS, y) == 1
    weighed = Classifier(bandwidth=np.inf, class_weight={labels[0]: 3, labels[1]: 1})
    assert_allclose(weighed.fit(POINTS, y).predict_proba([[0]]), [[0.25, 0.75]])


def test_a_class_weight_for_no_class_is_named():
    with pytest.raises(ValueError, match="class_weight has 'c'"):
        Classifier(class_weight={"a": 2, "c": 1}).fit(POINTS, ["a", "b"] * 10)


def test_groups_are_labels_too(data):
    X, y, _, _ = data
    clean = [str(i % 6) for i in range(60)]
    dirty = [int(g) if i < 20 else g + " " * (i % 5) for i, g in enumerate(clean)]
    expected = Regressor().fit(X, y, groups=clean).loo_predict()
    instants = np.datetime64("2024", "ns") + np.arange(60) % 6
    for groups in (
        dirty,
        instants,
        dd.from_pandas(pd.Series(clean), 2),
        pd.Index(dirty),
        pa.array(clean).dictionary_encode(),
    ):
        assert_array_equal(Regressor().fit(X, y, groups=groups).loo_predict(), expected)
    with pytest.raises(ValueError, match="groups has gaps, as in row 0"):
        Regressor().fit(X, y, groups=[" ", *clean[1:]])
