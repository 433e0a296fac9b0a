"""One value for each of the training, validation and test rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


@dataclass(frozen=True)
class Partition(Generic[T_co]):
    """Within each part, every party has its rows in the order of their IDs. `validation` may have no rows."""

    train: T_co
    validation: T_co
    test: T_co

    def __iter__(self) -> Iterator[T_co]:
        return iter((self.train, self.validation, self.test))

    def map(self, function: Callable[[T_co], U]) -> "Partition[U]":
        return Partition(*map(function, self))
