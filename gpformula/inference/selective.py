"""Tests and intervals for the chosen model's coefficients."""

from gpformula.inference.coefficients import Coefficients
from gpformula.results.records import FitRecord, SelectionRecord
from gpformula.selecting.reference import Reference


def after_selection(record: SelectionRecord, reference: Reference, best: FitRecord) -> Coefficients:
    return Coefficients.of(best)
