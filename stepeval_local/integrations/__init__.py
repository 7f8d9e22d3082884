"""Adapters that let other tools use a Judge."""
