"""Ask a model for plans, and score them with StepEval.

inspect eval examples/inspect_task.py --model PROVIDER/MODEL --max-samples 128
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, prompt_template

from stepeval_local.integrations.inspect import stepeval

SAMPLES = [
    Sample("Brew tea", target=["Boil water.", "Put a bag in a cup.", "Pour the water.", "Wait."]),
    Sample("Sow a bean", target="1. Fill a pot.\n2. Push the bean in.\n3. Water the pot."),
]


@task
def plans(judge: str | None = None, prompt: str | None = None) -> Task:
    ask = prompt_template("Write numbered steps for this goal: {prompt}")
    return Task(SAMPLES, solver=[ask, generate()], scorer=stepeval(judge, prompt=prompt))
