"""From each method's cell to a table of figures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unlearner.bench.cells import Cell
from unlearner.bench.metrics import Metric, summarise
from unlearner.bench.runner import ORIGINAL, MethodSetting
from unlearner.report.results import Column, ResultRow, ResultTable

Filled = tuple[ResultTable, list[ResultRow]]


class Layout(NamedTuple):
    name: str
    title: str
    note: str
    metrics: Sequence[Metric]
    plot: tuple[str, str]

    def filled(
        self,
        arms: Sequence[MethodSetting],
        cell_of: Callable[[MethodSetting], Cell],
        **others: Callable[[], Cell],
    ) -> Filled:
        """The original's row comes first. Every row is also compared with `others`."""
        compared = {"original": cell_of(ORIGINAL)} | {who: get() for who, get in others.items()}

        def row(arm: MethodSetting) -> ResultRow:
            cell = cell_of(arm)
            metrics, intervals = summarise(self.metrics, cell.beside(**compared))
            return ResultRow(
                table=self.name,
                method=arm.method,
                variant=arm.variant,
                metrics=metrics,
                intervals=intervals,
                settings=cell.settings,
                note=cell.note,
                steps=cell.steps,
                reason=cell.reason,
                trials=cell.trials,
            )

        columns = [Column(name=m.name, better=m.better, meaning=m.meaning) for m in self.metrics]
        return ResultTable(columns=columns, **self._asdict()), list(map(row, (ORIGINAL, *arms)))
