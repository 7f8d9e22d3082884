"""A run in progress: which of its rows have a record, and which are waiting for one."""

from collections.abc import Mapping
from dataclasses import replace

from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.inputs.dataset import Dataset
from stepeval_local.protocol.case import BadCase, CaseKey, case_key
from stepeval_local.records.result import COPY_ONE_FILE, JudgeInfo, Result, is_nested
from stepeval_local.runs import resuming
from stepeval_local.runs.results_file import ResultsFile
from stepeval_local.runs.run import Run
from stepeval_local.runs.selection import Selection


class ActiveRun:
    """Call `restore` and `reuse` first. Nothing is written until `begin`."""

    def __init__(self, dataset: Dataset, selection: Selection, file: ResultsFile | None) -> None:
        self.dataset, self.file = dataset, file
        self.spec, self.rows, self.absent = selection
        self.judge: JudgeInfo | None = None
        self.records: dict[int, Result] = {}
        self.waiting: dict[CaseKey, list[int]] = {}
        for number, row in self.rows.items():
            if not isinstance(row.case, BadCase):
                self.waiting.setdefault(case_key(row.case), []).append(number)
        self.known_answers: resuming.Answers = {}  # Those in its own files.
        self.resumed_rows: set[int] = set()
        self.reused_rows: set[int] = set()  # Another run had their answers.
        self._earlier = file.records + file.set_aside if file else []
        self._earlier_columns = {
            name for each in self._earlier for name in resuming.input_fields(each)
        }
        cases = {number: row.case for number, row in self.rows.items()}
        self._earlier_index = resuming.match_records(cases, self._earlier)

    @property
    def earlier_judge(self) -> JudgeInfo | None:
        return self.file.records[0].judge if self.file and self.file.records else None

    @property
    def results(self) -> list[Result]:
        """The records so far, in input order."""
        return [self.records[number] for number in sorted(self.records)]

    def restore(self, judge: JudgeInfo) -> None:
        """Give a record to each bad row, and to each row that its own files have an answer for."""
        self._require_same_judge(judge)
        self.judge, self.known_answers = judge, resuming.standing_answers(self._earlier, judge)
        for number, row in self.rows.items():
            if isinstance(row.case, BadCase):
                self._record(number, Result.about(row.case, judge))
        for key in self.waiting.keys() & self.known_answers.keys():
            for number in self.waiting.pop(key):
                own = self._earlier_record(number)
                answer = (
                    own if own and resuming.still_stands(own, judge) else self.known_answers[key]
                )
                self._record(number, answer)
                self.resumed_rows.add(number)

    def reuse(self, answers: Mapping[CaseKey, Result]) -> None:
        for key in self.waiting.keys() & answers.keys():
            for number in self.waiting.pop(key):
                self.reused_rows.add(number)
                self._record(number, answers[key])

    def begin(self) -> None:
        """Leave only this run's records in the file, and set aside whatever would be lost."""
        if not self.file:
            return
        self._mention_fields_of_unknown_origin()
        safe = {index for number, index in self._earlier_index.items() if self._is_safe(number)}
        unused = [record for index, record in enumerate(self.file.records) if index not in safe]
        columns = {name for case in self.dataset.cases for name in case.metadata}
        self.file.rewrite_set_aside(
            resuming.without_removed_columns(unused + self.file.set_aside, columns)
        )
        if unused:
            moved, path = counted(len(unused), "record"), self.file.set_aside_path
            log.warning("Moved %s that this run cannot use to %s.", moved, path)
        self.file.rewrite(self.spec, self.results)

    def finish(self, key: CaseKey, answer: Result) -> list[int]:
        """Give an answer to each row of its case. Return their numbers, once they are on disk."""
        numbers = self.waiting.pop(key, [])
        for number in numbers:
            self._record(number, answer)
        if self.file and numbers:
            self.file.append(self.records[number] for number in numbers)
        return numbers

    def sort_file(self) -> None:
        """Put the file in input order."""
        if self.file:
            self.file.rewrite(self.spec, self.results)

    def to_run(self) -> Run:
        missing = self.absent + len(self.rows) - len(self.records)
        return Run.of(self.spec, self.judge, self.results, missing)

    def notes(self) -> list[str]:
        """Say how the input was understood."""
        absent = f"They are part of a run with {self.absent:,} more, which count as missing."
        return self.dataset.notes() + ([absent] if self.absent else [])

    def _earlier_record(self, number: int) -> Result | None:
        index = self._earlier_index.get(number)
        return None if index is None else self._earlier[index]

    def _record(self, number: int, answer: Result) -> None:
        """A row's record has an answer to its case, and all that a user added to its last one."""
        row, earlier = self.rows[number], self._earlier_record(number)
        was_reused = answer is earlier and bool(answer.run and answer.run.reused)
        is_reused = was_reused or number in self.reused_rows
        notes = earlier.annotations.items() if earlier else ()
        self.records[number] = replace(
            answer,
            id=row.case.id,
            metadata={**row.case.metadata, **self._added_metadata(number)},
            left_out=[*row.case.left_out],
            run=self.spec.at(
                number, row.order, resuming.filled_fields(row.case.metadata), is_reused
            ),
            # A note inside an answer, such as one on a failure, goes with that answer.
            annotations={n: v for n, v in notes if answer is earlier or not is_nested(n)},
        )

    def _is_safe(self, number: int) -> bool:
        """A record that will be replaced may go, unless nothing else holds a user's notes yet."""
        earlier = self._earlier_record(number)
        if number in self.records or not earlier:
            return True
        return not earlier.annotations and not self._added_metadata(number)

    def _added_metadata(self, number: int) -> dict[str, object]:
        if not (earlier := self._earlier_record(number)):
            return {}
        return resuming.added_metadata(self.rows[number].case, earlier, self._earlier_columns)

    def _require_same_judge(self, judge: JudgeInfo) -> None:
        if not self.file:
            return
        for record in self.file.records:
            if record.judge.identity != judge.identity:
                is_twin = judge.is_other_calibration_of(record.judge)
                advice = COPY_ONE_FILE if is_twin else "Choose another -o."
                raise InputError(
                    f"{self.file.path} was written by another judge, and a run must have only "
                    f"one. {advice}\n  there: {record.judge}\n  here:  {judge}"
                )

    def _mention_fields_of_unknown_origin(self) -> None:
        """Releases 0.1 and 0.2 did not record which fields came from the input."""
        names: dict[str, object] = {}
        for number in self._earlier_index:
            earlier = self._earlier_record(number)
            then = earlier.run if earlier else None
            if then and then.input_fields is None and then.input_sha256 != self.spec.input_sha256:
                names |= self._added_metadata(number)
        if names:
            log.warning(
                "The records have values for %s that the input lacks. They are kept, since you may "
                "have added them. If you removed them from the input, delete them here too.",
                one_line(", ".join(names), 200),
            )
