"""The `aclnn_soc` fixture, which runs a test once for each family of chips.

pytest loads this for every suite in the environment. It lies outside the package, and imports it only for a test that
asks for the fixture, so that other suites pay nothing and a conftest can still set ACLNN_* variables in time.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from aclnn.core.chips import Chip

NAME = "aclnn_soc"
OPTION = "--aclnn-soc"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("aclnn").addoption(
        OPTION,
        action="append",
        default=[],
        metavar="CHIPS",
        help=f"the chips for tests that use the {NAME} fixture, such as 310p,910b (default: one of each family)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{NAME}(*chips): narrows the fixture to these chips, such as '910b', '950'")
    _asked_for(config)  # so that a misspelt chip is reported once, before collection


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if NAME not in metafunc.fixturenames:
        return
    from aclnn.core.chips import REPRESENTATIVES

    chips = asked = _asked_for(metafunc.config)
    if marker := metafunc.definition.get_closest_marker(NAME):
        try:
            if marker.kwargs or not marker.args:
                raise ValueError(f"name the chips, as in {NAME}('910b', '950')")
            marked = _chips(marker.args)
        except ValueError as error:
            raise pytest.fail.Exception(f"{metafunc.definition.nodeid}: {error}", pytrace=False) from None
        families = {chip.family for chip in marked}
        chips = [chip for chip in asked if chip.family in families] if asked else marked
        if not chips:
            skip = pytest.mark.skip(reason=f"{OPTION} names none of this test's chips")
            return metafunc.parametrize(NAME, [pytest.param(marked[0].name, marks=skip)], indirect=True)
    metafunc.parametrize(NAME, [chip.name for chip in chips or REPRESENTATIVES], indirect=True)


@pytest.fixture
def aclnn_soc(request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of the current chip. The test runs once for each, and its threads and child processes get it too."""
    import aclnn

    if not hasattr(request, "param"):
        pytest.fail(f"{NAME} must be an argument of a pytest test or of one of its fixtures", pytrace=False)
    with pytest.MonkeyPatch.context() as patch, aclnn.soc(request.param):
        patch.setenv("ACLNN_SOC", request.param)
        yield request.param


def _asked_for(config: pytest.Config) -> "list[Chip]":
    lists = config.getoption(OPTION)
    try:
        return _chips(name for names in lists for name in names.split(",")) if lists else []
    except ValueError as error:
        raise pytest.UsageError(f"{OPTION}: {error}") from None


def _chips(names: Iterable[str]) -> "list[Chip]":
    from aclnn import AclnnError
    from aclnn.core.chips import find_chip

    try:
        return list(dict.fromkeys(map(find_chip, names)))
    except AclnnError as error:
        raise ValueError(error.reason) from None
    except TypeError as error:
        raise ValueError(error) from None
