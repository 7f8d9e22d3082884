"""What StepEval is asked and what counts as an answer. Nothing here calls llama.cpp."""
