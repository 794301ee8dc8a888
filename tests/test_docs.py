"""The Python examples in the manual run, and print what it shows."""

import re
from pathlib import Path

import pytest
from harness import output_of

ROOT = Path(__file__).parent.parent
EXAMPLES = [
    pytest.param(code, shown, id=f"{page.stem}-{number}")
    for page in (ROOT / "README.md", ROOT / "docs" / "python-api.md")
    for number, (code, shown) in enumerate(
        re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)
    )
]


@pytest.mark.parametrize(("code", "shown"), EXAMPLES)
def test_example(code, shown):
    assert shown.strip() in output_of(code)
