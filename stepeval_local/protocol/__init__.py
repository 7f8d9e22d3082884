"""Defines the prompt that StepEval gets and the answer that it must give, without llama.cpp."""
