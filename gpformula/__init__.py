"""Exact, robust selection of a linear regression's predictors, from an R-style formula."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpformula.errors import GpError, GpWarning

if TYPE_CHECKING:
    from gpformula.api.average import Average
    from gpformula.api.bootstrap import Bootstrap
    from gpformula.api.entry import gp_select
    from gpformula.api.fit import Fit
    from gpformula.api.selection import Selection
    from gpformula.api.table import gp_table
    from gpformula.interfaces.regressor import GpRegressor as GpRegressor
    from gpformula.interfaces.selector import GpSelector as GpSelector
    from gpformula.report.study_plots import plot_simulation
    from gpformula.studies.simulation import gp_simulate

__version__ = "0.2.0"

# GpSelector and GpRegressor are public too, but `import *` must work without scikit-learn.
__all__ = [
    "Average",
    "Bootstrap",
    "Fit",
    "Selection",
    "GpError",
    "GpWarning",
    "gp_select",
    "gp_simulate",
    "gp_table",
    "plot_simulation",
]

# Loaded on first use, so that `gpformula --help` does not wait for pandas.
_HOMES = {
    "gp_select": "gpformula.api.entry",
    "gp_table": "gpformula.api.table",
    "Selection": "gpformula.api.selection",
    "Fit": "gpformula.api.fit",
    "Average": "gpformula.api.average",
    "Bootstrap": "gpformula.api.bootstrap",
    "gp_simulate": "gpformula.studies.simulation",
    "plot_simulation": "gpformula.report.study_plots",
    "GpRegressor": "gpformula.interfaces.regressor",
    "GpSelector": "gpformula.interfaces.selector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpformula' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
