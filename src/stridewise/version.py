"""The version of Stridewise."""

__version__ = "0.2.0"
