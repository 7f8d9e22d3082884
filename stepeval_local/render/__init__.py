"""Results and their analysis in words: for the terminal, tables, notebooks and the page."""
