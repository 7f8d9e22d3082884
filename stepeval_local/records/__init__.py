"""A result, and the records that hold it in a results file."""
