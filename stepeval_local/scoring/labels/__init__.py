"""A person's verdicts: asking for them, reading them, and holding the judge against them."""
