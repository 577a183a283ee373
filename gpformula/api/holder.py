"""What the objects that users hold have in common."""

from typing import Any, Generic, NoReturn, TypeVar

from gpformula.results import storage

Record = TypeVar("Record")


class Holder(Generic[Record]):
    """A read-only view of one record, which is all that a pickle of it holds."""

    record: Record

    def __init__(self, record: Record, **known: Any) -> None:
        """`known` gives cached properties that need not be computed again."""
        vars(self).update(record=record, **known)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.restore, (storage.state_of(self.record),)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only")
