"""Metrics, compared with published values and with scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from ferbench import metrics
from support.study_builders import (
    make_published_predictions,
    make_published_samples,
    read_published_rows,
)

WANG_ROWS = [row for row in read_published_rows("scores") if row["discrepancy"]]


def test_published_scores_include_eight_discrepancies():
    assert len(WANG_ROWS) == 8


@pytest.mark.parametrize("row", WANG_ROWS, ids=lambda row: row["method"])
def test_published_kappa_and_discrepancy(row):
    samples, predictions = (
        make_published_samples("nvie"),
        make_published_predictions("nvie", row["method"]),
    )
    confusion = metrics.confusion_matrix(
        [sample["label"] for sample in samples],
        [predictions[sample["sample"]] for sample in samples],
        ["disgust", "fear", "happiness"],
    )
    assert 100 * metrics.accuracy(confusion) == pytest.approx(
        float(row["accuracy_percent"]), abs=0.005
    )
    assert metrics.kappa(confusion) == pytest.approx(float(row["kappa"]), abs=0.001)
    assert metrics.discrepancy(confusion) == pytest.approx(float(row["discrepancy"]), abs=0.001)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abcde")), max_size=40))
def test_scores_agree_with_scikit_learn(pairs):
    y_true, y_pred = zip(("a", "a"), ("b", "c"), *pairs, strict=True)
    confusion = metrics.confusion_matrix(y_true, y_pred, list("abcdef"))
    assert (confusion == reference.confusion_matrix(y_true, y_pred, labels=list("abcdef"))).all()
    assert metrics.kappa(confusion) == pytest.approx(reference.cohen_kappa_score(y_true, y_pred))
    assert metrics.uar(confusion) == pytest.approx(
        reference.balanced_accuracy_score(y_true, y_pred)
    )
    assert metrics.macro_f1(confusion) == pytest.approx(
        reference.f1_score(y_true, y_pred, average="macro")
    )
    kappas = [
        reference.cohen_kappa_score(np.equal(y_true, label), np.equal(y_pred, label))
        for label in {*y_true, *y_pred}
    ]
    assert metrics.discrepancy(confusion) == pytest.approx(np.std(kappas, ddof=1))


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_nan():
    assert np.isnan(metrics.kappa([[5, 0], [0, 0]]))
    assert np.isnan(metrics.discrepancy([[5]]))
    assert np.isnan(metrics.uar(np.zeros((2, 2))))


@pytest.mark.parametrize("table", [[1, 2], [[1, 2, 3], [4, 5, 6]], [[1, -1], [0, 2]]])
def test_confusion_matrix_must_be_square_and_non_negative(table):
    with pytest.raises(ValueError, match="square matrix of non-negative counts"):
        metrics.kappa(table)


@given(st.integers(0, 999), st.integers(2, 6))
def test_probability_metrics_agree_with_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    y_true = np.arange(40) % class_count
    y_prob = rng.integers(1, 4, (40, class_count)) + np.eye(class_count)[y_true]
    y_prob /= y_prob.sum(axis=1, keepdims=True)
    assert metrics.auc(y_true, y_prob) == pytest.approx(
        reference.roc_auc_score(np.eye(class_count)[y_true], y_prob)
    )
    assert metrics.log_loss(y_true, y_prob) == pytest.approx(reference.log_loss(y_true, y_prob))


def test_calibration_error_matches_a_worked_example():
    y_prob = np.array([[0.9, 0.1]] * 4 + [[0.45, 0.55]])
    # Four samples have confidence 0.9 and accuracy 0.5; one has confidence 0.55 and is correct.
    actual = metrics.calibration_error(np.array([0, 0, 1, 1, 1]), y_prob)
    assert actual == pytest.approx((4 * 0.4 + 0.45) / 5)


@pytest.mark.filterwarnings("error")
def test_auc_omits_a_class_without_samples():
    y_prob = np.array([[0.6, 0.3, 0.1], [0.3, 0.6, 0.1], [0.3, 0.6, 0.1]])
    assert metrics.auc(np.array([0, 0, 1]), y_prob) == 0.75
    assert np.isnan(metrics.auc(np.array([0, 0, 0]), y_prob))
