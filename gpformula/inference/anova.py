"""One Wald test for each term of a fit.

A term is tested as if the interactions that contain it were absent ("type II"): its statistic is that of dropping it
with them, less that of dropping them alone. Each of those asks how far the fit is from a smaller model's span, and a
span does not depend on how factors are coded. So neither does the test.
"""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from gpformula.design.blocks import arrange_blocks
from gpformula.design.coding import Coding
from gpformula.estimators.problem import Problem, Sample
from gpformula.linalg.arrays import Bools, Floats
from gpformula.results.records import FitRecord

SINGULAR = 1e-7  # Some contrast has no error of its own if it is below this share of the largest one.


def anova(fit: FitRecord) -> pd.DataFrame:
    """See `Fit.anova`."""
    places = fit.model.places
    dfs, walds = np.zeros(len(places), int), np.full(len(places), np.nan)
    if places and len(fit.params):
        spans = _Spans(fit)
        layout = spans.problem.layout
        for block in np.flatnonzero(layout.positions >= 0):
            larger = ~layout.margins[:, block]
            smaller = larger & (np.arange(len(larger)) != block)
            (df, wald), (other_df, other_wald) = (spans.test(layout.completed(model)) for model in (smaller, larger))
            dfs[layout.positions[block]], walds[layout.positions[block]] = df - other_df, wald - other_wald
    statistics = walds.clip(0) / np.where(dfs > 0, dfs, np.nan)
    columns = {"df": dfs, "df.residual": fit.df_tests, "statistic": statistics}
    columns["p.value"] = fdtrc(dfs, fit.df_tests, statistics)
    return pd.DataFrame(columns, pd.Index(fit.model.terms, name="term"))


class _Spans:
    """The fit and the root of its covariance, in an orthonormal basis of its terms' blocks."""

    def __init__(self, fit: FitRecord) -> None:
        analysis, design = fit.model.analysis, fit.design
        terms = [design.terms[place] for place in fit.model.places]
        blocks = arrange_blocks(terms, fit.model.terms, design.values, design.intercept, set(), None, design.n)
        pieces = design.matrix(Coding(blocks.pieces, design.values, design.labels))[:, analysis.used]
        sample = Sample(pieces, analysis.response.values, analysis.root_weights, design.intercept)
        self.problem = Problem.build(sample, analysis.response, blocks.layout)
        own = design.matrix(fit.coding)[fit.kept][:, analysis.used]
        if design.intercept:  # Every span has the constant, which would only cost digits.
            own = own - own.mean(axis=1, keepdims=True)
        if analysis.root_weights is not None:
            own = own * analysis.root_weights
        to_basis = self.problem.basis.vectors @ own.T
        self._coordinates = to_basis @ fit.params / (fit.tau or np.nan)
        self._root = to_basis @ fit.root_covariance
        self._inverse = None if self.problem.basis.aliases else np.linalg.inv(self.problem.basis.loadings.T)

    def _complement(self, model: Bools) -> Floats:
        """Orthonormal rows for the directions that the model's span lacks."""
        columns = self.problem.layout.independent_columns(model)
        if self._inverse is not None:
            return np.linalg.qr(self._inverse[~columns].T)[0].T
        return np.linalg.qr(self.problem.basis.loadings[columns].T, mode="complete")[0].T[columns.sum() :]

    def test(self, model: Bools) -> tuple[int, float]:
        """How many restrictions leave just this model, and their statistic; NaN if the covariance is too singular."""
        restrictions = self._complement(model)
        if not len(restrictions):
            return 0, 0.0
        axes, errors, _ = np.linalg.svd(restrictions @ self._root, full_matrices=False)
        if not errors[-1] > SINGULAR * errors[0]:
            return len(restrictions), np.nan
        distances = restrictions @ self._coordinates @ axes / errors
        with np.errstate(over="ignore"):
            return len(restrictions), float(distances @ distances)
