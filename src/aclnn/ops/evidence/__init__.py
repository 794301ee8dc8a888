"""How each operator's verdicts are known. `python -m tools.verdicts keep` writes the tables beside this file.

A row is an operator and, for each family of chips, the calls that were compared and those that could not be.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from aclnn.core.chips import Chip, Family

TABLES = Path(__file__).parent


class Evidence(NamedTuple):
    compared: int = 0  # calls on which CANN's host code gave our status, kernels and cores
    unproved: int = 0  # calls that passed its public checks, and then reached code whose source is closed

    @property
    def is_compared(self) -> bool:
        return self.compared > 0

    def __str__(self) -> str:
        if not self.is_compared:
            return "from the source and documentation only"
        closed = f"; {self.unproved:,} more reached closed code" if self.unproved else ""
        return f"compared with host code on {self.compared:,} calls{closed}"


def evidence_for(operator: str, chip: Chip) -> Evidence:
    """`operator` is a declared name, such as "Cast"."""
    return all_evidence().get(operator, {}).get(chip.family, Evidence())


@cache
def all_evidence() -> dict[str, dict[Family, Evidence]]:
    """Of the operators that were compared, and agreed on every call."""
    rows = (line.split() for table in sorted(TABLES.glob("*.txt")) for line in table.read_text("ascii").splitlines())
    return {
        name: {family: Evidence(*map(int, cell.split("+"))) for family, cell in zip(Family, cells, strict=True)}
        for name, *cells in rows
    }
