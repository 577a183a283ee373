"""Which forced factor, if any, is fitted without a column for each of its levels."""

from gpformula.design.blocks import width_of
from gpformula.design.constraints import Constraints
from gpformula.design.design import Design
from gpformula.design.values import Factor
from gpformula.errors import GpError
from gpformula.selecting.method import Method
from gpformula.selecting.preparing import CROWDED

FEWEST_LEVELS = 100  # With fewer, plain columns are quick enough, and their rows of a summary still fit a page or two.
MOST_LEVELS = 10_000  # A fit holds the covariance of all its coefficients, which takes 800 MB at this size.


def absorbed_term(design: Design, constraints: Constraints, method: Method) -> int | None:
    """The largest forced factor that has plain dummies, and that no other term or rule involves."""
    if not (constraints.force_in and design.intercept and method.can_absorb):
        return None
    ruled = {*constraints.exposure, *(place for group in constraints.never_together for place in group)}
    ruled.update(place for term, others in constraints.only_with for place in (term, *others))
    crossed = {key for term in design.terms if len(term) > 1 for key in term}
    sizes = {
        place: len(values.levels)
        for place in set(constraints.force_in) - ruled
        if (key := design.terms[place][0]) not in crossed
        and isinstance(values := design.values[key], Factor)
        and values.contrast is None
    }
    place = max(sizes, key=sizes.__getitem__, default=None)
    if place is None or sizes[place] < FEWEST_LEVELS:
        return None
    if sizes[place] > MOST_LEVELS:
        raise GpError(
            f"The forced factor {design.term_names[place]} has {sizes[place]:,} levels; the limit is "
            f"{MOST_LEVELS:,}. Merge levels, or select on a sample of them."
        )
    others = sum(width_of(design.values[key]) for at, term in enumerate(design.terms) if at != place for key in term)
    return place if others <= CROWDED * (design.n - sizes[place]) else None
