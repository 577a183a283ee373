"""One error for everything that is wrong with the predictors, ending in a formula that avoids it all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpformula.errors import GpError, listing
from gpformula.formula.syntax import Syntax
from gpformula.formula.terms import Term

MOST_SHOWN = 30  # More lines than this would push the first off the screen. The formula still covers them all.


@dataclass
class Refusal:
    problems: list[str] = field(default_factory=list)
    stand_ins: dict[str, str | None] = field(default_factory=dict)  # What replaces each variable; None drops it.

    def add(self, problem: str, keys: Sequence[str], stand_in: str | None = None) -> None:
        self.problems.append(problem)
        self.stand_ins.update(dict.fromkeys(keys, stand_in))

    def error(self, syntax: Syntax, terms: Sequence[Term], labels: Mapping[str, str], fixed: list[str]) -> GpError:
        """`fixed` spells what the formula has beside its terms: offsets, and 0 for no intercept."""
        assert syntax.left is not None
        spelled, removed, added = [], [], []
        for term in terms:
            parts = [self.stand_ins.get(key, labels[key]) for key in term]
            if is_changed := any(key in self.stand_ins for key in term):
                removed.append(":".join(labels[key] for key in term))
            if all(parts):
                spelled.append(":".join(map(str, parts)))
                added += spelled[-1:] * is_changed
        edited = " + ".join([" - ".join([syntax.label(syntax.right), *removed]), *added])
        afresh = " + ".join(spelled + fixed) or "1"
        formula = f"{syntax.label(syntax.left)} ~ {edited if _has_dot(syntax) else afresh}"

        lines = self.problems
        if len(lines) > 1:
            lines = ["Some columns cannot be used as they are.", *(f"- {line}" for line in lines[:MOST_SHOWN])]
            lines += [f"- And {len(self.problems) - MOST_SHOWN:,} more."] * (len(self.problems) > MOST_SHOWN)
        dropped = [labels[key] for key, stand_in in self.stand_ins.items() if stand_in is None]
        without = f", without {listing(dropped)}" if dropped else ""
        return GpError("\n".join([*lines, f"This formula runs on the data as it is{without}:", formula]))


def _has_dot(syntax: Syntax) -> bool:
    return any(token.spelling == "." for token in syntax.tokens)
