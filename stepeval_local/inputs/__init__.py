"""Reads users' files and turns them into cases."""
