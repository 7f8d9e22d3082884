"""Documents, and the gate that shows each change in them to the judge or to a person."""
