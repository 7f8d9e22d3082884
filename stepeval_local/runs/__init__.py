"""A run and its results file: choosing rows, resuming, and reading records back."""
