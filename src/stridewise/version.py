"""The version of Stridewise."""

__version__ = "0.1.0"
