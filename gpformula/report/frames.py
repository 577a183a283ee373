"""Records as pandas frames."""

import numpy as np
import pandas as pd

from gpformula.inference.explained import r_squared
from gpformula.linalg.arrays import Bools, Floats, Ints
from gpformula.results.average import SizesRecord
from gpformula.results.records import OUTLYING, FitRecord, SelectionRecord


def models(record: SelectionRecord, holds: Bools, sizes: Ints, scores: Floats) -> pd.DataFrame:
    names = np.array(record.analysis.design.term_names, object)
    return pd.DataFrame({"terms": [tuple(names[held]) for held in holds], "p": sizes, "score": scores})


def ranking(record: SelectionRecord) -> pd.DataFrame:
    table = models(record, record.holds, record.sizes, record.scores + record.constant)
    return table.assign(delta=record.scores - record.scores[0])


def by_size(record: SizesRecord) -> pd.DataFrame:
    selection = record.selection
    table = models(selection, record.holds, record.sizes, record.scores + selection.constant)
    table = table.assign(delta=record.scores - min(record.scores.min(), selection.scores[0]), optimal=record.proven)
    if scope := narrowed_scope(selection):
        table["among"] = scope
    return table.set_axis(pd.Index(record.holds.sum(axis=1), name="n_terms"))


def n_offered(record: SelectionRecord) -> int:
    """How many terms a model could have had, before any screening."""
    return len(record.analysis.design.terms if record.analysis.is_screened else record.candidates)


def narrowed_scope(record: SelectionRecord) -> str:
    """A phrase for a wide design's working set, or nothing if the search covered every term."""
    kept, offered = len(record.candidates), n_offered(record)
    return f"the working set, {kept:,} of {offered:,} terms" if kept < offered else ""


def covariance(fit: FitRecord) -> pd.DataFrame:
    root = fit.tau * fit.root_covariance
    with np.errstate(over="ignore", invalid="ignore"):
        return pd.DataFrame(root @ root.T, fit.names.copy(), fit.names.copy())


def glance(fit: FitRecord) -> pd.DataFrame:
    row = {"sigma": fit.scale, "tau": fit.tau, "converged": fit.converged, "nobs": fit.model.analysis.nobs}
    row |= {"df.residual": fit.df_resid, "n.outliers": len(fit.outliers)}
    row["r.squared"], row["adj.r.squared"] = r_squared(fit)
    return pd.DataFrame([row])


def augment(fit: FitRecord) -> pd.DataFrame:
    design = fit.design
    names = design.columns_of([design.response, *design.keys_of(fit.coding)])
    added = {
        ".fitted": fit.fitted,
        ".resid": fit.resid,
        ".std.resid": fit.standardised,
        ".weight": fit.robust_weights,
        ".outlier": np.abs(fit.standardised) > OUTLYING,
    }
    columns = {name: design.columns[name].array[design.kept] for name in names}
    return pd.DataFrame(columns | added, design.index, copy=True)
