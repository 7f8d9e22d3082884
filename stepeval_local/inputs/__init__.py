"""People's files in, cases out."""
