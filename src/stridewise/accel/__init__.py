"""Makes unchanged programs faster: calls of SciPy, scikit-image, `edt` and TensorFlow run on our kernels.

A call gives the same results as without this module, or else the library's own function runs. Switch it on
with `python -m stridewise.accel script.py`, with `%load_ext stridewise.accel`, or with `install()`.
"""

from ._switch import install, uninstall
from ._usage import Usage, report

__all__ = ["Usage", "install", "report", "uninstall"]


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext stridewise.accel`."""
    install()


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for `%unload_ext stridewise.accel`."""
    uninstall()
