"""Judge one case and then a file. Usage: python examples/python_api.py [MODEL [PROMPT]]"""

import sys
from pathlib import Path

from stepeval_local import Case, Judge, read_cases, summarize

model, prompt = [*sys.argv[1:], None, None][:2]

with Judge(model, prompt=prompt) as judge:
    case = Case("Brew tea", ["Boil water.", "Put a bag in a cup.", "Pour the water.", "Wait."], [])
    result = judge.evaluate(case)
    print(result.verdict or result.error, result.reasoning)

    cases = read_cases(Path(__file__).with_name("cases.jsonl"))
    print(summarize(judge.evaluate_many(cases)))
