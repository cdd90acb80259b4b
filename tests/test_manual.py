"""The manual's links lead somewhere, and its operator works as printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
CALL_CENTRE = """
import torch
from my_ops.kernel import centre

x, gamma = torch.randn(2, 3, 100), torch.randn(100)
torch.testing.assert_close(centre(x, gamma), (x - x.mean(-1, keepdim=True)) * gamma)
"""


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_name_a_file_and_one_of_its_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_operator_in_the_guide_gives_the_right_result(tmp_path):
    guide = (ROOT / "docs" / "adding-an-operator.md").read_text()
    (tmp_path / "my_ops").mkdir()
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(source)
    subprocess.run([sys.executable, "-c", CALL_CENTRE], cwd=tmp_path, check=True)
