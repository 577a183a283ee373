"""What the objects that users hold have in common."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, NoReturn, Self, TypeVar

from gpformula.errors import GpError
from gpformula.results import storage

Record = TypeVar("Record")


class Holder(Generic[Record]):
    """A read-only view of one record, which is all that a pickle of it holds."""

    record: Record

    def __init__(self, record: Record, **known: Any) -> None:
        """`known` gives cached properties that need not be computed again."""
        vars(self).update(record=record, **known)

    def with_context(
        self, context: Mapping[str, Any] | None = None, *, penalty: Callable[[int, int, int], float] | None = None
    ) -> Self:
        """A copy of a reopened result that has your functions again, as in `result.with_context({"f": f})`.

        `context` is as in `gp_select`, and names that are not needed are ignored. `penalty` is the penalty function.
        Each must give the values that it gave when the result was fitted.
        """
        if not (context is None or isinstance(context, Mapping)):
            raise GpError(f'context must be a dict, such as {{"f": f}}, not {type(context).__name__}.')
        if not (penalty is None or callable(penalty)):
            raise GpError(f"penalty={penalty!r} is not allowed. Give the function that the result was selected with.")
        return storage.with_functions(self.record, context or {}, penalty)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        """It cannot change, so it serves as its own copy, and keeps functions that no pickle could hold."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.restore, (storage.state_of(self.record),)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")
