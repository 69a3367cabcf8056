"""How many threads the CPU kernels use. Results do not depend on it."""

from .. import workers
from ..checks import integer
from ..errors import InvalidArgumentError


def set_num_threads(n: int) -> None:
    """Use at most `n` threads for each call, the caller's included."""
    if integer("n", n, least=1) > workers.MAX_THREADS:
        raise InvalidArgumentError(f"n must be at most {workers.MAX_THREADS}, got {n}")
    workers.set_count(int(n))


def get_num_threads() -> int:
    """The most threads that a call uses: at first, the cores that the process may use."""
    return workers.count()
