"""The `aclnn_soc` fixture, in suites of the kind that a user writes."""

import pytest

pytest_plugins = ["pytester"]

P310, A2, A950 = "Ascend310P3", "Ascend910B3", "Ascend950PR_9579"
CHIPS = "Ascend310B4", P310, "Ascend910A", A2, "Ascend910_9391", A950
SUITE = """
    import os, subprocess, threading
    import pytest
    import aclnn

    def planned_for():
        x = aclnn.Tensor.meta("FLOAT", 2)
        return repr(aclnn.plan("Cast", x, "FLOAT", x)).split()[2]

    def test_all(aclnn_soc):
        seen = [planned_for(), subprocess.check_output("printf $ACLNN_SOC", shell=True, text=True)]
        thread = threading.Thread(target=lambda: seen.append(planned_for()))
        thread.start()
        thread.join()
        assert seen == [aclnn_soc] * 3

    @pytest.fixture
    def chip_at_set_up(aclnn_soc):
        return planned_for()

    @pytest.mark.aclnn_soc("910b", "950", "A2")
    def test_marked(chip_at_set_up, request):
        assert request.node.name == f"test_marked[{chip_at_set_up}]"

    def test_after():
        assert "ACLNN_SOC" not in os.environ and planned_for() == "Ascend950PR_9579"
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source, *options):
        pytester.makepyfile(test_suite=source)
        return pytester.runpytest("-p", "pytest_aclnn", "--strict-markers", *options)

    return run


@pytest.mark.parametrize(
    ("options", "everywhere", "marked"),
    [
        ([], CHIPS, [A2, A950]),
        (["--aclnn-soc=310p,950", "--aclnn-soc", "950"], [P310, A950], [A950]),
        (["--aclnn-soc=910B1"], ["Ascend910B1"], ["Ascend910B1"]),
        (["--aclnn-soc=310p"], [P310], []),
        (["--aclnn-soc=310b"], ["Ascend310B4"], []),
    ],
)
def test_which_chips_run(run, options, everywhere, marked):
    passed, skipped, failed = run(SUITE, *options).reprec.listoutcomes()
    expected = [*(f"test_all[{chip}]" for chip in everywhere), *(f"test_marked[{chip}]" for chip in marked)]
    assert [report.head_line for report in passed] == [*expected, "test_after"]
    assert (len(skipped), failed) == (not marked, [])


def test_a_refusal_fails_only_its_chips(run):
    source = """
        import aclnn
        def test_bf16(aclnn_soc):
            aclnn.plan("Cast", aclnn.Tensor.meta("BF16", 2), "FLOAT", aclnn.Tensor.meta("FLOAT", 2))
    """
    failed = run(source).reprec.getfailures()
    assert [report.head_line for report in failed] == [f"test_bf16[{chip}]" for chip in CHIPS[:3]]


@pytest.mark.parametrize(
    ("arguments", "complaint"), [("'h100'", "unknown chip 'h100'"), ("950", "not int"), ("", "name the chips")]
)
def test_a_bad_marker(run, arguments, complaint):
    result = run(f"import pytest\n@pytest.mark.aclnn_soc({arguments})\ndef test_a(aclnn_soc): pass")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"test_suite.py::test_a: *{complaint}*"])


def test_a_bad_option(run):
    result = run("def test_a(): pass", "--aclnn-soc=h100")
    assert result.ret == pytest.ExitCode.USAGE_ERROR and "--aclnn-soc: unknown chip 'h100'" in result.stderr.str()


def test_an_ambiguous_chip(run):
    message = "*ambiguous*Ascend910A*A2*"
    run("def test_a(): pass", "--aclnn-soc=Ascend910B").stderr.fnmatch_lines([message])
    run("import pytest\n@pytest.mark.aclnn_soc('Ascend910B')\ndef test_a(aclnn_soc): pass").stdout.fnmatch_lines(
        [message]
    )


def test_it_is_installed_and_costs_other_suites_nothing(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # of the others; `-p` finds ours by its entry point
    pytester.makepyfile("""
        import sys
        def test_a():
            assert "pytest_aclnn" in sys.modules and not {"aclnn", "numpy"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess("-p", "aclnn").assert_outcomes(passed=1)
