"""A model's formula in patsy's spelling, for statsmodels' formula interface.

patsy reads `x^2` as XOR and lacks most of R's functions, so each variable is written again in numpy's terms. Then
patsy evaluates that text on the fitted data, and the spelling is offered only if it gives the variable's own values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy

from gpformula.design.design import Design
from gpformula.design.values import Factor, Values, is_missing
from gpformula.errors import GpError
from gpformula.export.code_pieces import NoEqual, column_code
from gpformula.export.numpy_code import Speller

_NEEDED_NAMES = ("np", "I", "C", "Q", "bs", "cr")  # In patsy, a column hides the function of the same name.
_TOLERANCE = 1e-7  # A share of the column's size. It passes rounding, and no difference of meaning.


def patsy_formula(design: Design, places: Sequence[int]) -> str:
    """The formula of the terms in these places. It needs only `np` among the caller's names."""
    if design.offsets:
        offset = design.labels[design.offsets[0]]
        raise GpError(
            f"patsy has no equal of {offset}. Subtract it from the response instead, as in I(y - z) ~ x, "
            "which gives the same coefficients."
        )
    keys = dict.fromkeys([design.response, *(key for place in places for key in design.terms[place])])
    labels, dropped = {}, np.zeros(len(design.all_rows), bool)
    for key in keys:
        labels[key], missing = _spelled(design, key)
        dropped |= missing
    labels[design.response] = _on_the_same_rows(design, labels[design.response], dropped)
    return design.formula_of(places, labels)


def _spelled(design: Design, key: str) -> tuple[str, Any]:
    """The variable's code, and the rows where it is missing."""
    variable, index = design.variables[key], design.all_rows
    columns = {name: design.columns[name] for name in variable.expression.columns}
    is_response = key == design.response
    try:
        if variable.expression.outside_columns:
            raise NoEqual(f"{variable.expression.outside_columns[0]} is not in the data")
        values = variable.evaluate(columns, index)
        if is_missing(values)[design.kept].any():
            raise GpError(f"patsy cannot fill the missing values of {variable.label}. Fill them in the data first.")
        fitted, matrix = variable.custom_contrast or (design.values[key], None)
        speller = Speller(variable.expression, columns, index)
        if variable.reads_dates:
            code = speller.text_dates(variable.units["daily"])
        elif isinstance(fitted, Factor) and isinstance(values, Factor):
            code = speller.factor(_levels(values, fitted), fitted.contrast if matrix is None else matrix)
        else:
            code = speller.term()
        if isinstance(values, Factor) and is_response:
            values = np.where(values.codes < 0, np.nan, values.codes)
        _check(design, code, columns, values)
    except NoEqual as error:
        raise GpError(
            f"patsy has no equal of {variable.label}: {error}. Compute that term as a column, and select again."
        ) from None
    return code, is_missing(values)


def _levels(values: Factor, fitted: Factor) -> list[Any]:
    """The fitted levels, then those that only dropped rows have, since patsy refuses a value that is not listed."""
    present = [values.levels[code] for code in np.unique(values.codes) if code >= 0]
    return list(dict.fromkeys([*fitted.levels, *present]))


def _check(design: Design, code: str, columns: dict[str, pd.Series], values: Values) -> None:
    hidden = [name for name in _NEEDED_NAMES if name in design.columns]
    data = pd.DataFrame({name: design.columns[name].array for name in [*columns, *hidden]})
    try:
        with np.errstate(all="ignore"):
            (builder,) = patsy.design_matrix_builders(
                [[patsy.Term([patsy.EvalFactor(code)])]], lambda: [data], patsy.EvalEnvironment([{"np": np}])
            )
            ((factor, facts),) = builder.factor_infos.items()
            theirs = factor.eval(facts.state, data)
            patsy.ModelDesc.from_formula(code)
    except Exception as error:
        if hidden:
            raise GpError(f"In patsy, the column {hidden[0]} hides the function {hidden[0]}. Rename it.") from error
        raise NoEqual("patsy cannot compute it on this data") from error
    missing = is_missing(values)
    if isinstance(values, Factor):
        codes = np.asarray(patsy.categorical.categorical_to_int(theirs, facts.categories, patsy.NAAction()))
        pairs = np.unique(np.column_stack([codes, values.codes]), axis=0)
        is_same = ((codes < 0) == missing).all() and len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1]))
    else:
        ours = np.asarray(values).reshape(len(data), -1)
        theirs = np.asarray(theirs, float).reshape(len(data), -1)
        is_same = (
            facts.type == "numerical"
            and theirs.shape == ours.shape
            and np.isnan(theirs[missing]).any(axis=1).all()
            and (np.abs(theirs - ours)[design.kept] <= _TOLERANCE * np.abs(ours[design.kept]).max(axis=0)).all()
        )
    if not is_same:
        raise NoEqual("patsy would give it other values")


def _on_the_same_rows(design: Design, response: str, dropped: Any) -> str:
    """Every model lost the rows where any candidate is missing. A missing response makes patsy drop them too."""
    is_kept = np.zeros(len(dropped), bool)
    is_kept[design.kept] = True
    tests = []
    for name in design.columns if (~is_kept & ~dropped).any() else ():
        gaps = design.columns[name].isna().to_numpy()
        if (gaps & ~dropped).any() and not (gaps & is_kept).any():
            tests.append(f"{column_code(name)}.isna()")
            dropped = dropped | gaps
    return f"np.where({' | '.join(tests)}, np.nan, {response})" if tests else response
