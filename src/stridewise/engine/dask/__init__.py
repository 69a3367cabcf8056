"""The engine on Dask arrays: each chunk is work on NumPy arrays."""
