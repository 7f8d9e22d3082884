"""Runs and studies: their files, choosing their rows, and judging those here or on Ray."""
