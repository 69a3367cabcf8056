"""The search of a max-plus convolution, in which the input's channels are more taps, and its routes."""
