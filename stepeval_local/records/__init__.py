"""Results, and how they are stored as the records of a results file."""
