"""Linear interpolation."""

import torch
from oracle import BEFORE_A2
from tables import Case, Refused, T, accepted, in_place_table, table

lerp = table(
    "Lerp",
    torch.lerp,
    accepted("FLOAT FLOAT16", from_a2="BF16"),
    [
        (T(3, 37), T(3, 37), T(3, 37, low=0, high=1)),
        (T(70, 5), T(5), T(70, 1, low=-1, high=2)),
        (T(values=[6e4, 1e-3]), T(values=[1e-3, 6e4]), T(values=[1, 0])),
        Case(T(values=[0, 1]), T(values=[6e4, -6e4]), T(values=2), dtypes="FLOAT16", chips=BEFORE_A2),
        (T(0, 3), T(3), T()),
        (T(4, 1), T(3), T(2, 1, 1)),
    ],
    [
        Refused(T(3), T(3, dtype="FLOAT16"), T(3), match="end is .*must match self"),
        Refused(T(3), T(3), T(3, dtype="FLOAT16"), match="weight is .*must match self"),
        Refused(T(3), T(3), T(2), match="do not broadcast"),
        Refused(T(3), T(3), T(3), out=[T(1, 3)], match="must have shape"),
    ],
)
in_place_table(lerp, cases=lerp.cases[:-1])
