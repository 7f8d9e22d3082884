"""Splits a procedure into steps. It chooses where to cut, and does not change the words."""
