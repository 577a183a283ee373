"""What a selection and its fits share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from gpformula.design.design import Design
from gpformula.design.searchable import build_problem, search_coding
from gpformula.estimators.estimators import Estimator
from gpformula.estimators.problem import Problem, Response
from gpformula.linalg.arrays import Floats
from gpformula.options import Options


class Immutable:
    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")


@dataclass(frozen=True)
class Context:
    """The search's basis is as large as the data, so it is not kept; `problem()` builds it again."""

    design: Design
    options: Options
    forced: tuple[int, ...]
    full_fitted: Floats  # on the scale of `response`
    full_scale: float

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(*self.options.method)

    @cached_property
    def response(self) -> Response:
        design = self.design
        return Response.build(design.y - design.offset, design.root_weights, design.intercept)

    @property
    def full_resid(self) -> Floats:
        return self.response.values - self.full_fitted

    def problem(self) -> Problem:
        return build_problem(self.design, *search_coding(self.design, self.forced, self.options.max_terms))
