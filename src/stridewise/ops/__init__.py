"""Internal. The NumPy API: checks, then a kernel call. Import these names from `stridewise`."""
