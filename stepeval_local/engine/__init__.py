"""Batched greedy decoding under a grammar. Nothing here knows what StepEval is."""
