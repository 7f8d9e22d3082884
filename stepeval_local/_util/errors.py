"""Expected failures. Each message gives the cause and the remedy."""


class StepEvalError(Exception):
    """The job could not run."""

    exit_status = 1


class InputError(StepEvalError):
    """An option is wrong or an input cannot be read."""

    exit_status = 2


class CheckpointError(StepEvalError):
    """A checkpoint cannot be converted correctly."""
