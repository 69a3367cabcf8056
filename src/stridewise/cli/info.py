"""`stridewise info`: the facts to include in a bug report."""

import platform
from importlib import metadata

import click

from ..engine.numpy.backend import describe_processor
from ..runtime import kernel_folder, workers
from ..version import __version__

_REQUIRED = ("numpy", "llvmlite")
_OPTIONAL = (
    *("torch", "triton", "jax", "tensorflow", "keras", "scipy", "scikit-image", "dask", "distributed"),
    *("zarr", "ngff-zarr", "rasterio", "nibabel", "imagecodecs", "tensorboard", "matplotlib"),
)


def _version_of(library: str) -> str:
    """Its version, which is read without importing it."""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "not installed"


@click.command()
def info() -> None:
    """Print the version, the processor, the threads, the kernel folder and the libraries' versions.

    \b
    Example:
      stridewise info
    """
    facts = {
        "stridewise": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "processor": describe_processor(),
        "threads": workers.count(),
        "kernel folder": kernel_folder.folder() or "none, so every process compiles its own",
        **{library: _version_of(library) for library in (*_REQUIRED, *_OPTIONAL)},
    }
    width = max(map(len, facts))
    for name, fact in facts.items():
        click.echo(f"{name:{width}}  {fact}")
