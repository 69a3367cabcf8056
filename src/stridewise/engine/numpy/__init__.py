"""The engine on NumPy arrays, over the CPU kernels."""
