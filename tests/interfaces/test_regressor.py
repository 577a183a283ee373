import inspect
import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from gpformula import GpError, gp_select
from gpformula.interfaces.regressor import GpRegressor

NOT_REPEATS = "The weights are inverse variances, so a weight of 2 is not a repeated row."


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": NOT_REPEATS for kind in ("dense", "sparse")}
    # Those two checks fit 30 columns to 9 distinct rows, where no search can finish.
    checks = check_estimator(GpRegressor(time_limit=1), expected_failed_checks=expected, on_fail=None)
    assert {check["check_name"]: check["exception"] for check in checks if check["status"] == "failed"} == {}
    assert sum(check["status"] == "passed" for check in checks) > 40


@pytest.mark.parametrize("convert", [pd.DataFrame, polars.from_pandas])
@pytest.mark.parametrize("formula", ["~ .", ".", "y ~ ."])
def test_it_is_gp_select_on_a_mixed_frame(mixed, convert, formula):
    data = mixed.assign(a=mixed.a.mask(mixed.index < 9), who=[f"p{row}" for row in mixed.index])
    x, weights = convert(data.drop(columns="y")), 1.0 + np.arange(120) % 3
    model = pickle.loads(pickle.dumps(GpRegressor(formula, criterion="bic").fit(x, data.y, weights)))
    expected = gp_select("y ~ .", data, criterion="bic", weights=weights, missing="fill")
    pd.testing.assert_series_equal(model.selection_.params, expected.params)
    np.testing.assert_allclose(model.predict(x), expected.best.fittedvalues)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_an_arrays_columns_have_scikit_learns_names(mixed, convert):
    x = convert(mixed[[*"cab"]].to_numpy())
    model = GpRegressor("~ x1 + double(x2)", context={"double": lambda x: 2 * x}).fit(x, mixed.y)
    np.testing.assert_allclose(model.predict(x), gp_select("y ~ a + b", mixed).best.fittedvalues)


def test_a_predictor_may_be_called_y(mixed):
    model = GpRegressor().fit(mixed[[*"abf"]].rename(columns={"a": "y"}), mixed.y)
    assert model.selection_.selected == ("y", "b", "f")


def test_cross_validation_predicts_rows_with_gaps_and_new_levels(mixed):
    x = mixed.drop(columns="y")
    x.loc[0, "f"], x.loc[1, "a"], x.loc[2, "f"] = "once", np.nan, None
    predicted = cross_val_predict(GpRegressor(), x, mixed.y)
    truth = 2 * x.a - 2 * x.b + 4 * (x.f == "q")
    assert np.isfinite(predicted).all() and np.abs(predicted - truth)[3:].mean() < 0.5
    assert GridSearchCV(GpRegressor(), {"max_terms": [1, 3]}).fit(x, mixed.y).best_params_ == {"max_terms": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "log(y) ~ ."}, "left side"),
        ({"formula": "a ~ ."}, "not in X"),
        ({"formula": None}, "must be a string"),
        ({"unseen": "zero"}, "'average'"),
        ({"context": 3}, "dict"),
    ],
)
def test_bad_options(mixed, options, message):
    with pytest.raises(GpError, match=message):
        GpRegressor(**options).fit(mixed.drop(columns="y"), mixed.y)


def test_a_column_of_x_gives_the_clusters(mixed):
    data = mixed.assign(site=np.arange(120) % 30)
    selection = GpRegressor(cluster="site").fit(data.drop(columns="y"), data.y).selection_
    assert selection.cov == "cluster"
    pd.testing.assert_series_equal(selection.best.bse, gp_select("y ~ .", data, cluster="site").best.bse)


def test_it_has_every_option_of_gp_select():
    assert set(inspect.signature(gp_select).parameters) - set(GpRegressor().get_params()) == {"data", "weights"}
