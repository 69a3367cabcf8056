"""One record for each primitive, from which the binders of PyTorch, JAX and TensorFlow make their ops."""
