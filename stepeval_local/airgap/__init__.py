"""Bundles, which install on a machine with no network and no compiler."""
