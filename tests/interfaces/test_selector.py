import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from gpformula import GpError, GpSelector, gp_select


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    why = "The weights are inverse variances, and not counts of repeated rows."
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": why for kind in ("dense", "sparse")}
    statuses = [check["status"] for check in check_estimator(GpSelector(), expected_failed_checks=expected)]
    assert statuses.count("passed") > 40 and "failed" not in statuses


@pytest.mark.parametrize(
    "options", [{}, {"estimator": "mm"}, {"criterion": "aic"}, {"force_in": ["x4"], "max_terms": 2}]
)
def test_it_chooses_as_gp_select_does(data, options):
    data.insert(0, "constant", 3.0)
    selector, result = (GpSelector(**options).fit(data.drop(columns="y"), data.y), gp_select("y ~ .", data, **options))
    assert tuple(selector.get_feature_names_out()) == result.selected
    np.testing.assert_allclose([selector.intercept_, *selector.coef_[selector.support_]], result.params, rtol=1e-8)
    assert selector.criterion_value_ == pytest.approx(result.table["score"][0]) and selector.optimal_


def test_in_a_pipeline(data):
    x, y = data.to_numpy()[:, :5], data.y.to_numpy()
    folds = cross_validate(make_pipeline(GpSelector(), HuberRegressor()), x, y, return_estimator=True)["estimator"]
    assert all(list(fold[0].get_support(indices=True)) == [0, 2] for fold in folds)
    with pytest.raises(GpError, match="NaN"):
        GpSelector().fit(x * np.nan, y)


def test_weights_and_the_output_of_a_default_one_hot_encoder(mixed):
    dummies = OneHotEncoder().fit_transform(mixed[["f", "g"]])
    x, weights = sparse.hstack([mixed[["a", "b"]], dummies]), np.arange(120) % 4
    selector = GpSelector().fit(x, mixed.y, sample_weight=weights)
    result = gp_select("y ~ .", pd.DataFrame(x.toarray()).add_prefix("x").assign(y=mixed.y), weights=weights)
    assert tuple(selector.get_feature_names_out()) == result.selected == ("x0", "x1", "x3")
    np.testing.assert_allclose(selector.coef_[selector.support_], result.params[1:])
