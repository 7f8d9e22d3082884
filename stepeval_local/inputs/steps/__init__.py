"""The step reader. It decides where the step numbers go, and never what the judge may see."""
