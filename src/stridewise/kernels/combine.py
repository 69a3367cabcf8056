"""How the steps of an op make its result, for the engine and for kernels that fuse them."""

from enum import Enum, auto


class Combine(Enum):
    """What an op returns. Its steps form a chain, except that for the last of these each reads the input."""

    LAST = auto()
    INPUT_MINUS_LAST = auto()
    LAST_MINUS_INPUT = auto()
    FIRST_MINUS_SECOND = auto()
