"""Shape arithmetic: axes, windows, slices and halos. Nothing here touches an array's data."""
