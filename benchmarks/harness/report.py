"""The results of a benchmark, as Markdown tables and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

Cell = str | float | None


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def markdown(self) -> str:
        rules = [
            "--:" if any(isinstance(row[at], int | float) for row in self.rows) else "---"
            for at in range(len(self.columns))
        ]
        lines = [
            f"| {' | '.join(map(format_cell, row))} |" for row in (self.columns, rules, *self.rows)
        ]
        return "\n\n".join(filter(None, (f"### {self.title}", "\n".join(lines), self.note))) + "\n"


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        if self.at_least is not None:
            return self.value >= self.at_least
        return self.at_most is not None and self.value <= self.at_most

    def row(self) -> list[Cell]:
        wanted = f"≤ {self.at_most:g}" if self.at_least is None else f"≥ {self.at_least:g}"
        return [self.name, self.value, wanted, "met" if self.met else "**missed**"]


@dataclass(slots=True)
class Report:
    command: str
    machine: dict[str, Cell] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    #: The figure from each round, keyed by the measurement's label.
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def show(self, table: Table) -> None:
        if table.rows:
            self.tables.append(table)
            print(table.markdown(), flush=True)

    def conclude(self) -> None:
        rows = [target.row() for target in self.targets]
        self.show(Table("Targets", ["Target", "Measured", "Wanted", ""], rows))
        self.show(Table("Machine", ["", self.command], list(self.machine.items())))
        self.show(Table("Not measured", ["Failure"], [[each] for each in self.failures]))

    def save(self, directory: Path) -> None:
        targets = [asdict(target) | {"met": target.met} for target in self.targets]
        whole = asdict(self) | {"targets": targets}
        (directory / "results.json").write_text(json.dumps(whole, indent=1))
        (directory / "results.md").write_text("\n".join(each.markdown() for each in self.tables))


def format_cell(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return (cell or "").replace("|", r"\|")
    if isinstance(cell, int) or cell >= 100:
        return f"{cell:,.0f}"
    return f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"
