"""A run: one record for each row, with each distinct case judged once."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Protocol

from stepeval_local.protocol.case import AnyCase, BadCase, CaseKey, case_key
from stepeval_local.result import CaseError, JudgeInfo, Result
from stepeval_local.runs.results_file import ResultsFile
from stepeval_local.runs.selection import RunRow


class Evaluator(Protocol):
    """A Judge, or many of them on a cluster."""

    info: JudgeInfo

    def evaluate_unordered(
        self, cases: Sequence[AnyCase]
    ) -> Generator[tuple[int, Result], None, None]: ...


class Run:
    def __init__(self, rows: Sequence[RunRow], judge: Evaluator, file: ResultsFile | None) -> None:
        self._rows, self._judge, self._file = rows, judge, file
        earlier = file.earlier_results(judge.info) if file else []
        standing = {case_key(r): r for r in earlier if _stands(r, judge.info)}
        self._results: dict[int, Result] = {}
        self._waiting: dict[CaseKey, list[int]] = {}
        self.resumed = 0
        for index, row in enumerate(rows):
            if isinstance(row.case, BadCase):
                error = CaseError("input", row.case.problem)
                self._record(index, replace(Result.about(row.case, judge.info), error=error))
            elif (key := case_key(row.case)) in standing:
                self._record(index, standing[key])
                self.resumed += 1
            else:
                self._waiting.setdefault(key, []).append(index)
        if file:
            file.begin(self.results)

    @property
    def results(self) -> list[Result]:
        """The records so far, in input order."""
        return [self._results[index] for index in sorted(self._results)]

    @property
    def remaining(self) -> int:
        return len(self._rows) - len(self._results)

    def known(self) -> list[tuple[int, Result]]:
        return list(self._results.items())

    def judge_remaining(self) -> Generator[tuple[int, Result], None, None]:
        """Yield each new record, with its row's index, once it is on disk."""
        twins = list(self._waiting.values())
        if not twins:
            return
        cases = [self._rows[indexes[0]].case for indexes in twins]
        with closing(self._judge.evaluate_unordered(cases)) as judged:
            for which, result in judged:
                records = [(index, self._record(index, result)) for index in twins[which]]
                if self._file:
                    self._file.append(record for _, record in records)
                yield from records
        if self._file:
            self._file.rewrite(self.results)

    def _record(self, index: int, result: Result) -> Result:
        row = self._rows[index]
        case = row.case
        self._results[index] = replace(
            result, id=case.id, metadata=case.metadata, left_out=[*case.left_out], run=row.position
        )
        return self._results[index]


def _stands(result: Result, judge: JudgeInfo) -> bool:
    """Errors are tried again, but a cut-off answer would only be cut off in the same place."""
    if result.error is None:
        return True
    return result.error.kind == "truncated" and judge.max_tokens <= result.judge.max_tokens
