"""The NumPy API: signatures and docstrings. Import these names from `stridewise`."""
