"""What every layer knows: number types, string options, and the checks of plain arguments."""
