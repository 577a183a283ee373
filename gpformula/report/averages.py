"""An average of models, as frames and as a summary."""

import numpy as np
import pandas as pd

from gpformula.errors import counted
from gpformula.inference.averaged import Averaged
from gpformula.report import frames
from gpformula.report.layout import Block, Summary, Table, fixed, numbers, p_value
from gpformula.report.summaries import MOST_MODELS, difference, shown_name, spelled
from gpformula.results.average import AverageRecord

MOST_TERMS = 40  # More would bury the coefficients.


def models(record: AverageRecord) -> pd.DataFrame:
    table = frames.models(record.selection, record.holds, record.sizes, record.scores)
    return table.assign(delta=record.deltas, weight=record.weights)


def importance(record: AverageRecord) -> pd.Series:
    places = list(record.selection.candidates)
    holds = record.holds[:, places]
    shares = np.where(holds.all(axis=0), 1.0, record.weights @ holds)
    names = pd.Index(record.selection.analysis.design.names_of(places), name="term")
    return pd.Series(shares, names, name="importance").sort_values(ascending=False, kind="stable")


def covariance(record: AverageRecord) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        return pd.DataFrame(record.covariance * record.units * record.units[:, None], record.names, record.names)


def _models(record: AverageRecord) -> list[Block]:
    analysis, rows = record.selection.analysis, []
    table = models(record).head(MOST_MODELS)
    for rank, (terms, p, score, delta, weight) in enumerate(table.itertuples(index=False)):
        model = difference(terms, table.terms[0]) if rank else spelled(terms, analysis.design.intercept)
        rows.append([str(rank + 1), str(p), f" {fixed(score)}", fixed(delta), f"{weight:.3f} ", model])
    header = ["", "p", "score" if analysis.is_exact else analysis.method.criterion.title, " delta", " weight ", "model"]
    hidden = len(record.holds) - len(rows)
    return [Table(header, rows, "lrrrrl", 5), *([f"({hidden:,} more in .models)"] if hidden else [])]


def _coefficients(table: Averaged) -> Block:
    columns = [table.estimates, table.errors, table.adjusted_errors()]
    figures = np.reshape(numbers(np.concatenate(columns).tolist()), (3, -1)).T.tolist()
    rows = [
        [shown_name(name), *cells, fixed(z), p_value(p)]
        for name, cells, z, p in zip(table.names, figures, table.statistics, table.pvalues(), strict=True)
    ]
    header = ["", "Estimate", "Std. Error", "Adjusted SE", "z value", "Pr(>|z|)"]
    return Table(header, rows, "lrrrrr", 0) if rows else "No coefficients"


def summarise_average(record: AverageRecord) -> Summary:
    analysis = record.selection.analysis
    reach = "" if record.delta is None else f" within {record.delta:g} of the best"
    which = "all " * (record.delta is None) if record.is_complete else "only "
    shares = importance(record)
    shown = shares[shares > 0].head(MOST_TERMS)
    terms = Table(["", "Importance"], [[term, f"{share:.3f}"] for term, share in shown.items()], "lr", 0)
    notes = [*record.cautions]
    if scope := frames.narrowed_scope(record.selection):
        notes.append(f"The models are drawn from {scope}.")
    if analysis.is_exact:
        notes.append("The fit is exact, so only the smallest models that have it are averaged.")
    return Summary(
        (
            f"Average of {which}{counted(len(record.holds), 'model')}{reach}, weighted by exp(-delta/2)",
            f"{analysis.method.estimator.title}, {analysis.nobs:,} observations",
            "",
            *_models(record),
            "",
            "Terms (the sum of the weights of the models that have each):",
            terms,
            *([f"({len(shares) - len(shown):,} more in .importance)"] if len(shown) < len(shares) else []),
            "",
            "Coefficients (0 in the models that lack them):",
            _coefficients(Averaged.over(record)),
            "",
            f"Standard errors: {analysis.covariance.explanation()}, plus the spread between models",
            *notes,
        )
    )
