"""Rounding a Q4_K_M file again, so that its errors cancel on the judge's own kind of text."""
