"""Every example in the manual runs and prints what is shown, and every link leads somewhere.

A page is one shell session in a new folder, which is also its home and holds a copy of `examples/`.

- `python` and `sh` blocks must succeed. A `text` block straight after one is its output.
- In a `console` block, each command follows `$ `, and all that it prints comes after it.
- In shown output, `...` stands for anything. A `py` block is a fragment, and is not run.
- A block whose first line is a comment with a file's name, as `# model.py` or `// app.c`, is also saved as that file.
- `<!-- needs a GPU -->` before a block leaves it out, unless ACLNN_TEST_GPU is set. So does `<!-- needs torch_npu -->`,
  unless that is installed beside PyTorch's CPU build.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import HAS_TORCH_NPU

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

SKIPPED = [
    r"make\b",
    r"\.ci/run",
    r"git clone",
    r"(\S*python3? -m |\S*/)?pip install",
    r"\S*python3? -m benchmarks",
    r"\S*python3? examples/(distilgpt2_formats|smollm2)\.py",  # these download a model
]
EXITS_WITH_1_ON_A_REFUSAL = r"aclnn (check|compare|explain) [^&|;]*$"
IS_THERE = {"a GPU": os.environ.get("ACLNN_TEST_GPU"), "torch_npu": HAS_TORCH_NPU}
ONLY_SHOWN = {"text", "py", "json", "c", "cpp", "cmake", "toml", "yaml", "llvm", "ptx"}

BLOCK = re.compile(
    r"(?:<!-- needs (?P<needs>[\w ]+) -->\s*)?^(?P<indent> *)```(?P<language>\w*)\n(?P<body>.*?)^ *```$"
    r"(?:\n\n *```text\n(?P<shown>.*?)^ *```$)?",
    re.DOTALL | re.MULTILINE,
)
COMMAND = r"(?:.*<<-? ?'?(?P<end>\w+)'?.*\n(?:.*\n)*?(?P=end)\n|(?:.*\\\n)*.+\n)"  # with a here-document, or continued
ELLIPSIS = re.compile(r"(?<!\.)\.{3}(?!\.\.)")  # not the rows of dots in a picture
END_OF_STEP = "\x1e"


class Step(NamedTuple):
    command: str
    shown: str | None = None


def is_skipped(command):
    return command.startswith("#") or any(re.match(rf"(\w+=\S* )*{pattern}", command) for pattern in SKIPPED)


def steps_of(text):
    for block in BLOCK.finditer(text):
        if block["needs"] and not IS_THERE[block["needs"]]:
            continue
        language = block["language"]
        body, shown = (part and re.sub(rf"(?m)^{block['indent']}", "", part) for part in block.group("body", "shown"))
        named = re.match(r"(?:#|//) (\w+\.\w+)\n", body)
        if named or language == "python":
            file = named[1] if named else "example.py"
            yield Step(f"printf %s {shlex.quote(body)} > {file}")
        if language == "python":
            yield Step(f"python {file} # {body.splitlines()[-1]}", shown)
        elif language == "sh":
            commands = [found[0] for found in re.finditer(COMMAND, body) if not is_skipped(found[0])]
            yield from map(Step, commands[:-1])
            yield from (Step(command, shown) for command in commands[-1:])
        elif language == "console":
            assert body.startswith("$ "), body
            for found in re.finditer(rf"\$ (?P<command>{COMMAND})(?P<shown>(?:(?!\$ ).*\n)*)", body):
                if not is_skipped(found["command"]):
                    yield Step(found["command"], found["shown"])
        else:
            assert language in ONLY_SHOWN, f"is a block in {language!r} to be run, or only shown?"


def tidied(output):
    return re.sub(r"(?m) +$", "", output).strip()


def faults_in_examples(text, folder):
    steps = list(steps_of(text))
    shutil.copytree(ROOT / "examples", folder / "examples")
    script = "".join(f"{step.command}\nprintf '{END_OF_STEP}%d{END_OF_STEP}' $?\n" for step in steps)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"HOME": str(folder), "PATH": path, "COLUMNS": "120"}
    environment.pop("PYTEST_ADDOPTS", None)
    command = ["bash", "-c", f"exec 2>&1 </dev/null\n{script}"]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, timeout=600)
    *parts, rest = done.stdout.split(END_OF_STEP)
    assert len(parts) == 2 * len(steps), f"the shell ended early: {rest}"
    for (command, shown), output, code in zip(steps, parts[::2], parts[1::2], strict=True):
        may_refuse = re.search(EXITS_WITH_1_ON_A_REFUSAL, command.partition(" #")[0]) and "Traceback" not in output
        pattern = ".*" if shown is None else ".*".join(map(re.escape, ELLIPSIS.split(tidied(shown))))
        if int(code) > bool(may_refuse) or not re.fullmatch(pattern, tidied(output), re.DOTALL):
            yield f"$ {command.strip()}\nexited with {code} and printed:\n{output}"


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for link in re.findall(r"""(?m)(?:\]\(|^\[[^]]+\]: |\b(?:src|href)=")(?!\w+:)([^\s)"]+)""", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_in(target)):
            yield link


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.stem)
def test_examples(page, tmp_path):
    if faults := list(faults_in_examples(page.read_text(), tmp_path)):
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem)
def test_links(page):
    assert list(broken_links(page)) == []


def test_a_bad_page_is_caught(tmp_path):
    blocks = [
        "```sh\nmake nothing\nexport A=1\ncat > b <<'EOF'\n2\nEOF\nfalse\necho \\\n  fine\n```",
        "```console\n$ echo $A and more\n1 ...\n$ cat b\n3\n```",
        "```python\nprint(4)\n```\n\n```text\n5\n```",
        "[a](#a-title) [b](#none) [c](page.md) [d](none.md) [e](https://example.com) `f[0](g)`",
    ]
    page = tmp_path / "page.md"
    page.write_text("\n\n".join(["# A title", *blocks]))
    commands = [fault.splitlines()[0] for fault in faults_in_examples(page.read_text(), tmp_path)]
    assert commands == ["$ false", "$ cat b", "$ python example.py # print(4)"]
    assert list(broken_links(page)) == ["#none", "none.md"]
