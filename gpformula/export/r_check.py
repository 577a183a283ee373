"""Run the exported script in a live R, and put its numbers beside ours."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpformula.errors import GpError
from gpformula.export.r_script import r_string, write_script
from gpformula.report.layout import Summary, Table
from gpformula.results.records import FitRecord, SelectionRecord
from gpformula.selecting.reference import Reference

_GET_R = (
    "Install R with its packages MASS and robustbase, then `pip install rpy2`; or get all of them with "
    "`micromamba install -c conda-forge r-base r-mass r-robustbase rpy2`. Or use to_r(), and run its script "
    "wherever R is."
)
_RUN = """local({{
  run <- new.env(parent = globalenv())
  seed <- globalenv()$.Random.seed
  on.exit(if (!is.null(seed)) assign(".Random.seed", seed, globalenv()))
  invisible(capture.output(source({path}, local = run)))
  with(run, list(result$score, as.numeric(best$coef), as.numeric(best$se), as.numeric(best$scale),
                 as.numeric(best$x), best$fitted, full$scale, R.version.string))
}})"""


@dataclass(frozen=True, repr=False)
class RCheck:
    """`table` has a row for each number: `quantity`, `gpformula`, `R` and their relative `difference`."""

    ok: bool
    table: pd.DataFrame
    r_version: str
    verdict: str

    def summary(self) -> Summary:
        rows = [
            [name, f"{ours:.10g}", f"{theirs:.10g}", f"{gap:.0e}"] for name, ours, theirs, gap in self.table.to_numpy()
        ]
        return Summary(
            (self.r_version, "", Table(["", "gpformula", "R", "difference"], rows, "lrrr", 0), "", self.verdict)
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _run_in_r(record: SelectionRecord, reference: Reference) -> Any:
    try:
        from rpy2 import robjects
    except Exception as error:  # a broken R makes rpy2 raise ValueError, RuntimeError or ffi.error
        raise GpError(f"check_r() needs R and rpy2, which did not load ({error}). {_GET_R}") from None
    with tempfile.TemporaryDirectory() as folder, robjects.default_converter.context():
        script = write_script(record, reference, Path(folder, "check.R"), overwrite=False)
        try:
            return [np.array(list(part)) for part in robjects.r(_RUN.format(path=r_string(script.as_posix())))]
        except Exception as error:
            hint = _GET_R if "no package" in str(error) else "Use to_r() to see the script."
            raise GpError(f"R could not refit the models: {str(error).strip()} {hint}") from None


def check_in_r(record: SelectionRecord, reference: Reference, best: FitRecord) -> RCheck:
    scores, coef, se, scale, x, fitted, full_scale, version = _run_in_r(record, reference)
    analysis, design = record.analysis, best.design
    ours = record.scores[: len(scores)] + record.constant
    rows = [
        (f"score of model {rank + 1}", a, b, max(abs(a), 1.0))
        for rank, (a, b) in enumerate(zip(ours, scores, strict=True))
    ]
    rows += [("scale of the full model", analysis.full_scale, full_scale[0], analysis.full_scale)]
    rows += [("scale", best.scale, value, best.scale) for value in scale]
    rows += [("columns", len(best.params), len(coef), 1.0)]

    # R names and orders columns in its own way, so they are matched by their values.
    roots = 1.0 if analysis.root_weights is None else analysis.root_weights
    matrix = design.matrix(best.coding)[best.kept][:, analysis.used] * roots
    theirs = x.reshape(len(coef), analysis.nobs)
    probe = np.random.default_rng(0).standard_normal(analysis.nobs)
    gaps = np.abs((matrix @ probe)[:, None] - theirs @ probe) / (np.abs(matrix) @ np.abs(probe))[:, None]
    if len(coef) and (gaps.min(axis=1) < 1e-11).all():
        for name, value, error, at in zip(best.names, best.params, best.bse, gaps.argmin(axis=1), strict=True):
            rows += [(name, value, coef[at], max(abs(value), error))]
            rows += [(f"{name}, std. error", error, se[at], error)]
    our_fitted = best.params @ matrix
    worst = int(np.abs(our_fitted - fitted).argmax())
    rows += [
        ("fitted value that differs most", our_fitted[worst], fitted[worst], max(abs(our_fitted[worst]), best.scale))
    ]

    table = pd.DataFrame(
        [(name, a, b, abs(a - b) / (size or 1.0)) for name, a, b, size in rows],
        columns=["quantity", "gpformula", "R", "difference"],
    )
    estimator = analysis.method.estimator
    tolerance = estimator.r_tolerance
    ok = bool((table["difference"] <= tolerance).all())
    verdict = f"R agrees to {tolerance:g}, relative." if ok else f"R does NOT agree to {tolerance:g}, relative."
    if estimator.is_anchored and not ok and analysis.full_scale < full_scale[0] * (1 - 1e-6):
        verdict += " gpformula found a smaller S-scale than lmrob, which is the better best."
    return RCheck(ok, table, str(version[0]), verdict)
