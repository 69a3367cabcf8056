"""TIFF: plain, GeoTIFF, ImageJ and OME."""

from .reading import open_image
from .writing import write

__all__ = ["open_image", "write"]
