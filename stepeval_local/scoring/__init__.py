"""Valid-plan rates, comparisons and reports, from records."""
