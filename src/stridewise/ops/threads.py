"""How many threads the CPU kernels use. Results do not depend on it."""

from ..errors import InvalidArgumentError
from ..geometry.arguments import integer
from ..kernels.cpu import threads


def set_num_threads(n: int) -> None:
    """Use at most `n` threads for each call, the caller's included."""
    if integer("n", n, least=1) > threads.MAX_THREADS:
        raise InvalidArgumentError(f"n must be at most {threads.MAX_THREADS}, got {n}")
    threads.set_count(int(n))


def get_num_threads() -> int:
    """The most threads that a call uses: at first, the cores that the process may use."""
    return threads.count()
