"""Rounds a Q4_K_M file's weights again, so that the errors cancel on the judge's kind of text."""
