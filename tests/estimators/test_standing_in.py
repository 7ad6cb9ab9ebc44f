"""What programs written for scikit-learn do beyond its documented interface."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

import softhull
from softhull import SVC, LinearSVC


def test_a_subclass_may_set_the_private_gamma():
    class Accelerated(SVC):
        def fit(self, X, y):
            self._gamma = 0.25
            return self

    assert Accelerated().fit(None, None)._gamma == 0.25
    assert SVC(gamma=0.5).fit(*data_for(SVC()))._gamma == 0.5


@pytest.mark.parametrize("classes", [2, 3])
def test_the_logistic_of_linear_decisions(classes):
    X, y = data_for(LinearSVC(), classes=classes)
    model = LinearSVC().fit(X, y)
    assert_allclose(model._predict_proba_lr(X), model.to_sklearn()._predict_proba_lr(X))


def test_a_linear_model_from_stored_weights():
    X, y = data_for(LinearSVC(), classes=3)
    fitted = LinearSVC().fit(X, y)
    model = LinearSVC()
    model.coef_ = np.array(json.loads(json.dumps(fitted.coef_.tolist())))
    model.intercept_ = fitted.intercept_
    model.classes_ = [0, 1, 2]
    assert_array_equal(model.predict(X), fitted.predict(X))


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_a_label_matrix_of_signs(kind):
    X, y = data_for(SVC(), classes=3)
    signs = np.where(np.c_[y == 0, y < 2], 1, -1)
    expected = OneVsRestClassifier(kind()).fit(X, signs).predict(X)
    assert_array_equal(kind().fit(X, signs).predict(X), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_label_of_every_row_needs_no_intercept():
    X, y = data_for(SVC())
    labels = np.c_[y, y * 0 + 1, y * 0]
    found = LinearSVC(fit_intercept=False).fit(X, labels).predict(-X)
    assert (found[:, 1:] == [1, 0]).all()


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_masked_values_are_no_data(kind):
    X, y = data_for(SVC())
    model = kind().fit(np.ma.masked_array(X), y)
    masked = np.ma.masked_greater(X, 2)
    for call in (lambda: model.predict(masked)), (lambda: kind().fit(masked, y)):
        with pytest.raises(ValueError, match="masked"):
            call()


@pytest.mark.parametrize("layout", [np.uint8, np.asfortranarray, pd.DataFrame])
def test_rows_are_converted_a_batch_at_a_time(layout):
    pixels = np.random.default_rng(0).integers(256, size=(60_000, 60)) * 1.0
    model = SVC(cache_size=4).fit(pixels[:60], pixels[:60, 0] > 128)
    given = layout(pixels)
    tracemalloc.start()
    found = model.predict(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6
    assert_array_equal(found, model.predict(pixels))


@pytest.mark.parametrize(
    ("kind", "switch"), [(StandardScaler, "with_std"), (RobustScaler, "with_scaling")]
)
def test_a_scaler_that_lacks_its_scale_is_refused(kind, switch, tmp_path):
    model = make_pipeline(kind(**{switch: False}), SVC()).fit(*data_for(SVC()))
    setattr(model[0], switch, True)
    with pytest.raises(ValueError, match="inconsistent"):
        softhull.save(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())
