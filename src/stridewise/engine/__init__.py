"""What an op is, and the one way to run it. Every front end comes through here to the kernels."""
