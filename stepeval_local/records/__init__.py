"""A result and its forms, the runs that results make up, and their summary."""
