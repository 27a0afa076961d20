"""Read a user's files into records. A file whose meaning is uncertain is refused."""

from unlearner.data.records.reader import read_records
from unlearner.data.records.record import AnswerFormat, Columns, Record, RecordSet, check_disjoint

__all__ = ["AnswerFormat", "Columns", "Record", "RecordSet", "check_disjoint", "read_records"]
