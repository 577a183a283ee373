"""Move data between pandas and R by hand: rpy2's converter turns some columns into text."""

from pathlib import Path

import numpy as np
import pandas as pd
from rpy2 import robjects

r = robjects.r
r.source(str(Path(__file__).with_name("reference.R")))
r("library(splines)")


def load(name):
    """A data set that ships with R, as 'package::name'."""
    package, name = name.split("::")
    frame = r(f'local({{data("{name}", package = "{package}", envir = environment()); as.data.frame({name})}})')
    columns = {}
    for label, column in zip(frame.names, frame, strict=True):
        if r["is.factor"](column)[0]:
            codes = np.nan_to_num(np.array(r["as.numeric"](column))).astype(int) - 1
            columns[label] = pd.Categorical.from_codes(codes, list(r.levels(column)))
        else:
            columns[label] = np.array(r["as.numeric"](column))
    return pd.DataFrame(columns, index=list(r.rownames(frame)))


def to_r(data):
    def vector(column):
        if column.dtype.kind == "f":
            return robjects.FloatVector(column)
        column = column.astype("category")
        levels = robjects.StrVector(column.cat.categories)
        return r.factor(robjects.IntVector(column.cat.codes), robjects.IntVector(range(len(levels))), levels)

    frame = r["as.data.frame"](robjects.ListVector({name: vector(data[name]) for name in data}), optional=True)
    return r["rownames<-"](frame, robjects.StrVector(data.index.map(str)))


def call(function, formula, data, *arguments, weights=None):
    """Call an R function of (formula, data, ...) that returns a named list."""
    keywords = {} if weights is None else {"weights": robjects.FloatVector(weights)}
    answer = r(function)(formula, to_r(data), *arguments, **keywords)
    return {name: list(part) for name, part in zip(answer.names, answer, strict=True)}
