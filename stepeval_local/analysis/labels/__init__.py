"""A person's verdicts: asking for them, reading them, and checking the judge against them."""
