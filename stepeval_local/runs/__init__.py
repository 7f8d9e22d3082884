"""`judge_dataset`: choosing rows, resuming, the dry run and Ray."""
