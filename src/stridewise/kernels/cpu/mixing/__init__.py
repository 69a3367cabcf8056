"""A max-plus convolution, in which the input's channels are more taps: search, scatter and gather."""
