"""The examples of docs/cli.md and docs/client.md, run as they are written."""

import re
from pathlib import Path

import pytest

from fairlog.cli.options import DEFAULT_URL

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert found
    return found


@pytest.fixture
def newcomer(empty):
    [queues] = blocks("cli.md", "yaml")
    Path("queues.yaml").write_text(queues)
    return empty


def test_the_session_prints_what_the_page_shows(newcomer):
    [session] = blocks("cli.md", "console")
    for step in session.split("$ fairlog ")[1:]:
        line, _, expected = step.partition("\n")
        assert newcomer(line) == expected

    [accounting] = blocks("cli.md", "sh")
    for line in accounting.splitlines():
        command, _, file = line.removeprefix("fairlog ").partition(" > ")
        output = newcomer(command)
        assert output
        if file:
            Path(file).write_text(output)


def test_the_python_examples_run(newcomer, url, capsys):
    for example in blocks("client.md", "python"):
        exec(example.replace(DEFAULT_URL, url), {})
    printed = capsys.readouterr().out.splitlines()
    assert printed[0] == "train Succeeded"
    assert [line.partition("(")[0] for line in printed[1:]] == [
        "WorkloadQueued",
        "WorkloadAdmitted",
    ]
