"""Judge, its options, and how an answer becomes a result."""
