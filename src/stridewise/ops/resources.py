"""The threads and the memory that the CPU kernels use. Results do not depend on them."""

from ..common.checks import integer
from ..engine.numpy.backend import release_kernels, release_results
from ..errors import InvalidArgumentError
from ..runtime import workers
from ..runtime.caches import PLANS


def set_num_threads(n: int) -> None:
    """Use at most `n` threads for each call, the caller's included.

    Small calls and serial algorithms use fewer. The limit holds for the whole process, and changes no
    result. `stridewise.torch` follows PyTorch's own number.

    Raises:
        InvalidArgumentError: If `n` is not an integer from 1 to 1024.

    Examples:
        >>> before = get_num_threads()
        >>> set_num_threads(1)
        >>> get_num_threads()
        1
        >>> set_num_threads(before)
    """
    if integer("n", n, least=1) > workers.MAX_THREADS:
        raise InvalidArgumentError(f"n must be at most {workers.MAX_THREADS}, got {n}")
    workers.set_count(int(n))


def get_num_threads() -> int:
    """The most threads that a call uses.

    Until it is set, that is the environment variable `STRIDEWISE_NUM_THREADS`, or else `OMP_NUM_THREADS`,
    or else the number of cores that the process may use.

    Examples:
        >>> get_num_threads() >= 1
        True
    """
    return workers.count()


def empty_cache() -> None:
    """Give back the memory that is kept for later calls: that of freed results, plans and kernels.

    When a result of 1 MiB or more is freed, its memory is kept for the next one of about that size,
    up to 256 MiB in all. The environment variable `STRIDEWISE_CACHE_BYTES` sets another bound, and 0
    keeps none. Arrays that are still in use are never touched, nor are the kernels kept on disk.

    Examples:
        >>> empty_cache()
    """
    release_results()
    PLANS.clear()
    release_kernels()
