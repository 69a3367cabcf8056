"""What the front ends for PyTorch, JAX and TensorFlow share."""
