"""The primitives, once for each device. They trust their arguments."""
