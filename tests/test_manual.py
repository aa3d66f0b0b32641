"""The manual's job files, commands, links and examples are checked against the product.

The README's and the cloud page's Python examples run pipelines, and are in test_cli.py and test_cloud.py.
"""

import re
import shlex
import shutil
from pathlib import Path

import floors
import polars as pl
import pytest
import typer
from samples import customers
from shop import products

import modelyard
from modelyard.cli.main import app
from modelyard.job_file import load_job, read_sections
from modelyard.pipelines.fingerprint import settled

EXAMPLES = Path(modelyard.__file__).parent / "examples"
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


def examples(name, language):
    return blocks(floors.ROOT / "docs" / f"{name}.md", language)


@pytest.mark.parametrize(("name", "kind"), [("job-file", "quantity"), ("automl", "automl"), ("linker", "linker")])
def test_a_pages_job_fits_the_shipped_table(name, kind):
    shutil.copytree(EXAMPLES / kind, ".", dirs_exist_ok=True)
    [table] = Path().glob("*.parquet")
    pl.read_parquet(table).write_csv(table.with_suffix(".csv"))
    Path("job.yaml").write_text(examples(name, "yaml")[0], encoding="utf-8")
    assert settled(load_job("job.yaml")).features


def test_the_report_examples_run(cli):
    customers().assign(guess=lambda table: table.socks / 2).to_csv("scored.csv", index=False)
    cli(*shlex.split(examples("quantity", "sh")[0])[1:])
    assert "naive guess" in Path("report.html").read_text("utf-8")
    exec(examples("quantity", "python")[0], {})
    assert "単純な予想" in Path("report.html").read_text("utf-8")


def test_the_search_examples_run(catalog):
    catalog.save("shop")
    exec(examples("catalog", "python")[0], names := {})
    assert len(names["by_words"]) == 20
    assert set(names["changed"]["id"]) <= set(products(120, 1, 1000).filter(type="sandals")["sku"])
