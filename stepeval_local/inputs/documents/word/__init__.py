"""Reads a Word document's text as Word shows it, and records everything that the text omits.

mammoth 1.13 and pandoc 3.9 silently lose drop-down fields, page headers and labels such as "3.1",
and a gate must know what it has not read. So this package reads the XML itself.
"""
