"""How the steps of an op make its result, for the engine and for kernels that fuse them."""

from enum import Enum, auto


class Combine(Enum):
    """What an op returns. Its steps form a chain, unless they are parallel."""

    LAST = auto()
    INPUT_MINUS_LAST = auto()
    LAST_MINUS_INPUT = auto()
    FIRST_MINUS_SECOND = auto()
    SUM_MINUS_TWICE_INPUT = auto()

    @property
    def is_parallel(self) -> bool:
        """Whether each step reads the input."""
        return self in (Combine.FIRST_MINUS_SECOND, Combine.SUM_MINUS_TWICE_INPUT)
