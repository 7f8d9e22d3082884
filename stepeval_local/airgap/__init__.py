"""Bundles for machines with no network, and the checks that a machine can judge."""
