from itertools import combinations

import numpy as np
import pytest
import statsmodels.formula.api as smf

from gpformula import GpError, gp_select
from tests import samples


def aicc(terms, data):
    fit = smf.wls(samples.formula_of(terms), data, weights=data.w).fit()
    count, n = len(fit.params) + 1, len(data)
    return -2 * fit.llf + 2 * count + 2 * count * (count + 1) / (n - count - 1) if n > count + 1 else np.inf


@pytest.mark.parametrize(("n", "m"), [(40, 4), (9, 5), (10, 8)])
def test_the_table_is_that_of_every_weighted_fit(n, m):
    data = samples.linear(n, n + 3, m).iloc[3:].assign(w=np.linspace(0.5, 7, n))
    names = list(data.columns[:m])
    scores = {terms: aicc(terms, data) for size in range(m + 1) for terms in combinations(names, size)}
    expected = sorted(scores, key=scores.get)[:5]
    table = gp_select("y ~ .", data, criterion="aicc", weights="w").table
    assert list(table.terms) == expected
    assert list(table.score) == pytest.approx([scores[terms] for terms in expected], rel=1e-10)


def test_a_model_without_spare_rows_loses_however_well_it_fits():
    data = samples.linear(0, 5, 3).assign(y=lambda frame: frame.x1 + frame.x2 + frame.x3 + 1e-8 * frame.y)
    table = gp_select("y ~ .", data, criterion="aicc", n_best=None).table
    assert np.isfinite(table.score).all()
    assert list(table.p > 2) == [False] * 4 + [True] * 4
    with pytest.raises(GpError, match="AICc needs more than 5 rows"):
        gp_select("y ~ .", data, criterion="aicc", force_in=["x1", "x2"])


def test_compare_has_it(data):
    row, best = gp_select("y ~ .", data).compare().loc["aicc"], gp_select("y ~ .", data, criterion="aicc").table.iloc[0]
    assert row.terms == best.terms
    assert row.score == pytest.approx(aicc(row.terms, data.assign(w=1.0)))
