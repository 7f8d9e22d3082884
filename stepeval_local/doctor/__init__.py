"""Whether this machine can judge."""
