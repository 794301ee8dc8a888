"""The sites of the C libraries' calls, as a trace has them."""

import json
import sys
from pathlib import Path

FRAMES = Path(__file__).parent / "programs/frames.py"


def records_of(kit, folder, *command):
    kit.output(*command, ACLNN_TRACE=str(folder / "trace"))
    return [json.loads(line) for line in (folder / "trace").read_text().splitlines()]


def test_the_frames_of_a_python_client(kit, tmp_path):
    def own(mark, function="<module>"):
        (line,) = (number for number, text in enumerate(FRAMES.read_text().splitlines(), 1) if f"  # {mark}" in text)
        return [str(FRAMES), line, function]

    records = records_of(kit, tmp_path, sys.executable, FRAMES)
    sites = {each["args"]["dim"]: [list(place.values()) for place in each.get("site", [])] for each in records}
    installed = ["/site-packages/library/layers.py", 3, "call"]
    assert sites == {
        0: [own(0)],
        1: [installed, own(1)],
        2: [["/é.py", 3, "größe"]],
        3: [["/模型.py", 3, "前向"]],
        4: [["/\U0001f600\udcff.py", 3, "call"]],
        5: [own(5, "<genexpr>")],
        6: [installed, own(6)],
        7: [],  # two threads wait in `backward`
    }


def test_a_c_program_with_and_without_debug_information(kit, tmp_path_factory):
    for options in ("-gdwarf-4",), ():
        program = kit.program("hosting.c", *options)
        records = records_of(kit, tmp_path_factory.mktemp("site"), program, "repeats_a_call")
        (cast,) = (each for each in records if each["op"] == "Cast")
        (place,) = cast["site"]
        assert cast["count"] == 6 and place["function"]
        if options:
            assert "aclnnCastGetWorkspaceSize" in Path(place["file"]).read_text().splitlines()[place["line"] - 1]
        else:
            assert place["binary"] == str(program) and place["offset"] > 0
