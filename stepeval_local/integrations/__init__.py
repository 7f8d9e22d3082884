"""Thin layers between the one Judge and other tools."""
