"""The language that CPU kernels are written in, and its compiler."""
