"""Soft maxima and their gradients: as linear filters where the values allow, and otherwise tap by tap."""
