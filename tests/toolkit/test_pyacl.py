import shutil
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "programs" / "pyacl.py"


def test_pyacl_after_sourcing_the_toolkit(kit):
    line = 'source "$0" && exec "$1" "$2"'
    command = shutil.which("bash"), "-c", line, kit.root / "set_env.sh", sys.executable, PROGRAM
    assert kit.output(*command, ACLNN_SOC="910b", ACLNN_SANITIZE="0", PATH="/usr/bin:/bin") == "done\n"
