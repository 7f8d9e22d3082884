"""A run: one record for each row, with each distinct case judged once."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Protocol

from stepeval_local.engine.request import Activity
from stepeval_local.protocol.case import AnyCase, BadCase, CaseKey, case_key
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.runs.results_file import ResultsFile
from stepeval_local.runs.resuming import has_additions, own_records, record_for, still_stands


class Evaluator(Protocol):
    """A Judge, or many of them on a cluster."""

    info: JudgeInfo

    def activity(self) -> Activity: ...

    def evaluate_unordered(
        self, cases: Sequence[AnyCase]
    ) -> Generator[tuple[int, Result], None, None]: ...


class OpenRun:
    def __init__(
        self, cases: Sequence[AnyCase], judge: Evaluator, file: ResultsFile | None
    ) -> None:
        self._cases, self._judge, self._file = cases, judge, file
        earlier = file.earlier_results(judge.info) if file else []
        standing = {case_key(r): r for r in reversed(earlier) if still_stands(r, judge.info)}
        self._own = own_records(cases, earlier)
        self._results: dict[int, Result] = {}
        self._waiting: dict[CaseKey, list[int]] = {}
        self.resumed = 0
        for index, case in enumerate(cases):
            own = self._own.get(index)
            if isinstance(case, BadCase):
                self._record(index, Result.about(case, judge.info))
            elif (key := case_key(case)) in standing:
                self._record(index, own if own and still_stands(own, judge.info) else standing[key])
                self.resumed += 1
            else:
                self._waiting.setdefault(key, []).append(index)
        if file:
            # A record that is to be replaced may go, unless it is all that holds a user's notes.
            accounted_for = (
                own
                for index, own in self._own.items()
                if index in self._results or not has_additions(cases[index], own)
            )
            file.begin(self.results, accounted_for)

    @property
    def results(self) -> list[Result]:
        """The records so far, in input order."""
        return [self._results[index] for index in sorted(self._results)]

    @property
    def remaining(self) -> int:
        return len(self._cases) - len(self._results)

    def known(self) -> list[tuple[int, Result]]:
        return list(self._results.items())

    def judge_remaining(self) -> Generator[tuple[int, Result], None, None]:
        """Yield each new record, with its row's index, once it is on disk."""
        twins = list(self._waiting.values())
        if not twins:
            return
        cases = [self._cases[indexes[0]] for indexes in twins]
        with closing(self._judge.evaluate_unordered(cases)) as judged:
            for which, result in judged:
                records = [(index, self._record(index, result)) for index in twins[which]]
                if self._file:
                    self._file.append(record for _, record in records)
                yield from records
        if self._file:
            self._file.rewrite(self.results)

    def _record(self, index: int, answer: Result) -> Result:
        self._results[index] = record_for(self._cases[index], answer, self._own.get(index))
        return self._results[index]
