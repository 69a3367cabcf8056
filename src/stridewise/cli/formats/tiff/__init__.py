"""TIFF: plain, GeoTIFF, ImageJ and OME."""

from .contents import contents_of
from .reading import open_image
from .writing import write

__all__ = ["contents_of", "open_image", "write"]
