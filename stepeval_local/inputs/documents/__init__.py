"""Reads documents and compares revisions, so that the judge or a person sees every change."""
