"""What an op is, and how it runs on each kind of array. It lies between the front ends and the kernels."""
