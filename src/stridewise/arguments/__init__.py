"""Users' arguments to checked values: arrays, elements, and the windows of each API."""
