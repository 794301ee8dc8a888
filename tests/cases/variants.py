"""Cases and refusals as changes to one good call, for operators with many arguments."""

from oracle import A2, A950
from tables import Case, Refused, T

TILING = 561002


def indices(*values, dtype="INT32"):
    return T(values=values, dtype=dtype)


def ints(*shape, low=0, high=0, dtype="INT32"):
    return T(*shape, dtype=dtype, low=low, high=high)


def singles(*shape, low=-4, high=4):
    return T(*shape, dtype="FLOAT", low=low, high=high)


class Call:
    """The inputs in their C order, under any names. `outputs` are named too, and serve only the refusals."""

    def __init__(self, outputs, **inputs):
        self.inputs, self.outputs = inputs, outputs

    def but(self, **changes):
        assert changes.keys() <= self.inputs.keys() | self.outputs.keys(), changes
        outputs, inputs = (
            {name: changes.get(name, x) for name, x in each.items()} for each in (self.outputs, self.inputs)
        )
        return Call(outputs, **inputs)

    def case(self, dtypes="", chips=(A2, A950), *, gives=None, precision=None, reference=None, whole=False, **changes):
        """With `whole`, the outputs are those named here too."""
        call = self.but(**changes)
        out = list(call.outputs.values()) if whole else None
        options = {"gives": gives, "precision": precision, "reference": reference, "out": out}
        return Case(*call.inputs.values(), dtypes=dtypes, chips=chips, **options)

    def first(self, **options):
        """The case that sweeps the dtypes, on every chip."""
        return Case(*self.inputs.values(), **options)

    def refused(self, match, status=TILING, chip=A2, dtype="FLOAT16", **changes):
        call = self.but(**changes)
        out = list(call.outputs.values())
        return Refused(*call.inputs.values(), match=match, status=status, chip=chip, dtype=dtype, out=out)
