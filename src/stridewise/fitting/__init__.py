"""The search for the element that turns one image into another."""
