"""The manual's job files, commands and links are checked against the product. Its Python examples run elsewhere."""

import re
import shlex
from pathlib import Path

import floors
import pytest
import typer

from modelyard.cli.main import app
from modelyard.job_file import read_sections

PAGES = [floors.ROOT / "README.md", *sorted((floors.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_job_file_command_and_link_is_valid(page):
    for job in blocks(page, "yaml"):
        rest = "" if "kind:" in job else "kind: quantity\ndata: a.csv\ntarget: y\n"
        Path("job.yaml").write_text(rest + job, encoding="utf-8")
        read_sections("job.yaml")

    for line in re.findall("^modelyard (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(re.sub(r"[\[\]]", "", line), comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("modelyard", words)

    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.is_file()
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
