from typing import NamedTuple

import pytest

from aclnn.cli.main import execute


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def is_one_line_error(self, *parts, code=2):
        return self.code == code and self.err.count("\n") == 1 and all(part in self.err for part in parts)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, on the words of a line and then some more."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")  # pytest-xdist sets another

    def run(line, *words):
        with pytest.raises(SystemExit) as end:
            execute([*line.split(), *map(str, words)])
        return Result(end.value.code or 0, *capsys.readouterr())

    return run
