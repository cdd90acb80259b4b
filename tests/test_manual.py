"""The manual's links lead somewhere, and its tutorial and its operator work as printed."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.server import running_server
from tiletune.core.triton_release import Release, installed

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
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
    broken, without_code = [], re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code):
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


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


def as_shown(text):
    """The tutorial shows the estimates of triton-ascend 3.2.0. Under another, other tiles may be fastest."""
    if installed() is Release.ASCEND_3_2:
        return text
    return re.sub(r"(\d+\.\.\d+ rows: )?BT=(?!64)\d+( +[\d.]+ us)?", "BT=", text)


def test_the_tutorial_and_the_readme_print_what_they_show(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    exports, printed, first = "", {}, {}
    with ExitStack() as stack:
        for language, text in blocks(ROOT / "docs" / "tutorial.md"):
            if language == "python":
                (tmp_path / "model.py").write_text(text)
            elif text == "tiletune serve\n":
                url = stack.enter_context(running_server(env["TILETUNE_DATABASE_URL"])).url
            elif language == "sh":
                exports = text.replace("http://127.0.0.1:8000", url)
            else:
                command, *shown = text.removeprefix("$ ").splitlines()
                done = subprocess.run(
                    exports + command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
                )
                printed[command] = done.stderr + done.stdout
                output = as_shown(printed[command])
                first.setdefault(command, printed[command])
                assert done.returncode == ("does not fit" in text), printed[command]
                assert [line for line in shown if as_shown(line) not in output] == [], output
    ranges = next(text for command, text in printed.items() if "--shape 1..512" in command)
    served = re.findall(r"\d+\.\.\d+ rows: (BT=\d+)", ranges)[-1]
    assert f"exact [{served}]" in printed["tiletune check --run 'python model.py' --chip 910B3"]
    command, *shown = dict(blocks(ROOT / "README.md"))["console"].removeprefix("$ ").splitlines()
    assert [line for line in shown if line not in first[command]] == []


@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md"])
def test_a_readme_begins_with_the_example_of_the_page_on_patches(name):
    page = (ROOT / "docs" / "patches.md").read_text().splitlines()
    (_, commands), (_, diff) = blocks(ROOT / name)[:2]
    lines = (commands + diff).splitlines()
    assert "tiletune patch" in commands and [line for line in lines if line not in page] == []
