"""Fourier transforms."""

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A910
from tables import Case, Refused, T, accepted, table


def stft(x, window, size, hop, length, is_normalised, is_one_sided, is_complex):
    window = torch.ones(length).double() if window is None else window
    spectra = torch.stft(x, size, hop, length, window, False, "reflect", is_normalised, is_one_sided, True)
    return spectra if is_complex else torch.view_as_real(spectra)


table(
    "Stft",
    stft,
    accepted("", from_a2="FLOAT DOUBLE COMPLEX64 COMPLEX128"),
    [
        (T(2, 23), T(5), 8, 3, 5, True, False, False),
        Case(T(90), None, 80, 4, 77, False, True, True, dtypes="FLOAT", gives="COMPLEX64"),
        Case(T(1, 37), T(37), 37, 1, 37, False, False, True, dtypes="COMPLEX128"),
        Case(T(3), None, 1, 1, 1, False, True, False, dtypes="FLOAT"),
    ],
    [
        Refused(T(9), None, 4, 1, 4, out=[T(3, 6, dtype="INT32")], match="out is DT_INT32"),
        Refused(T(9, format="NC"), None, 4, 1, 4, match="must have ND"),
        Refused(T(1, 1, 9), None, 4, 1, 4, match="must have 1 or 2 axes"),
        Refused(T(9), None, 10, 1, 4, out=[T(6, 1)], match="a signal has 9 elements"),
        Refused(T(9), None, 4, 1, 5, match="winLength is 5"),
        Refused(T(9), None, 4, 1, 0, match="winLength is 0"),
        Refused(T(9), None, 4, 0, 4, match="hopLength is 0"),
        Refused(T(9), T(4), 4, 1, 3, match=r"must have shape \[3\]"),
        Refused(T(9), T(3), 4, 1, 4, status=UNSUPPORTED, match="has 3 elements, but winLength is 4"),
        Refused(T(9), None, 4, 1, 4, dtype="COMPLEX64", match="onesided is set"),
        Refused(T(9), None, 4, 1, 4, out=[T(3, 5)], match=r"must have shape \[3, 6\]"),
        Refused(T(9), None, 4, 1, 4, out=[T(3, 6)], status=STEP_FAILED, match="the result is DT_COMPLEX64"),
    ],
)
table(
    "Rfft1D",
    lambda x, n, dim, norm: torch.view_as_real(torch.fft.rfft(x, n, dim, ["backward", "forward", "ortho"][norm - 1])),
    accepted("", from_a2="FLOAT"),
    [(T(3, 9), 9, -1, 1), (T(9, 2, 3), 6, 0, 2), (T(50), 74, 0, 3)],
    [
        Refused(T(), 4, match="must have 1 or 2"),
        Refused(T(4), 0, match="n is 0"),
        Refused(T(4), 2**18 + 1, match="n is 262145"),
        Refused(T(4), 4, 0, 0, match="norm is 0"),
        Refused(T(4), 4, 1, match="dim is 1"),
        Refused(T(4), -1, match=r"must have shape \[1, 2\]"),
        Refused(T(4), -1, out=[T(1, 2)], status=UNSUPPORTED, match="n is -1"),
        Refused(T(4), 4, chip=A910, match="does not have this operator"),
        Refused(T(4), 4, out=[T(3, 2, dtype="DOUBLE")], status=STEP_FAILED, match="the result is DT_FLOAT"),
        Refused(T(4), 4, out=[T(4, 2)], match=r"must have shape \[3, 2\]"),
    ],
)
