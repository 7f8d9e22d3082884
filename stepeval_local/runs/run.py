"""A run in progress: which of its rows have a record, and which wait for one."""

from collections.abc import Sequence

from stepeval_local.protocol.case import AnyCase, BadCase, CaseKey, case_key
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.runs.results_file import ResultsFile
from stepeval_local.runs.resuming import has_additions, own_records, record_for, still_stands


class OpenRun:
    def __init__(
        self, cases: Sequence[AnyCase], judge: JudgeInfo, file: ResultsFile | None
    ) -> None:
        self.cases, self._file = cases, file
        earlier = file.earlier_results(judge) if file else []
        standing = {case_key(r): r for r in reversed(earlier) if still_stands(r, judge)}
        self._own = own_records(cases, earlier)
        self.records: dict[int, Result] = {}
        self.waiting: dict[CaseKey, list[int]] = {}
        self.resumed = 0
        for index, case in enumerate(cases):
            own = self._own.get(index)
            if isinstance(case, BadCase):
                self._record(index, Result.about(case, judge))
            elif (key := case_key(case)) in standing:
                self._record(index, own if own and still_stands(own, judge) else standing[key])
                self.resumed += 1
            else:
                self.waiting.setdefault(key, []).append(index)
        if file:
            # A record that is to be replaced may go, unless it is all that holds a user's notes.
            accounted_for = (
                own
                for index, own in self._own.items()
                if index in self.records or not has_additions(cases[index], own)
            )
            file.begin(self.results, accounted_for)

    @property
    def results(self) -> list[Result]:
        """The records so far, in input order."""
        return [self.records[index] for index in sorted(self.records)]

    def finish(self, key: CaseKey, answer: Result) -> list[tuple[int, Result]]:
        """Each row of that case with its new record, once those are on disk."""
        records = [(index, self._record(index, answer)) for index in self.waiting.pop(key, [])]
        if self._file and records:
            self._file.append(record for _, record in records)
        return records

    def tidy(self) -> None:
        """Put the file in input order."""
        if self._file:
            self._file.rewrite(self.results)

    def _record(self, index: int, answer: Result) -> Result:
        self.records[index] = record_for(self.cases[index], answer, self._own.get(index))
        return self.records[index]
