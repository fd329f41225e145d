import json
import os
import shlex
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from fairlog.cli.main import app
from tests.client.support import team, url  # noqa: F401


class Shell:
    """Runs `fairlog` command lines in this process."""

    def run(self, line, stdin=None):
        words = shlex.split(line)
        return CliRunner().invoke(app, words, stdin, prog_name="fairlog", catch_exceptions=False)

    def __call__(self, line, stdin=None):
        """The output of a command that must succeed."""
        result = self.run(line, stdin)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line):
        return json.loads(self(f"{line} -o json"))

    def apply(self, *objects):
        Path("applied.yaml").write_text(yaml.safe_dump_all(objects))
        return self("apply -f applied.yaml")

    def states(self):
        return {item["name"]: item["state"] for item in self.json("get workloads")["items"]}

    def last_event(self):
        event = json.loads(self("export").splitlines()[-1])["event"]
        return {key: value for key, value in event.items() if key != "id"}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("FAIRLOG_")]:
        monkeypatch.delenv(name)
    return Shell()


@pytest.fixture
def empty(offline, url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("FAIRLOG_URL", url)
    return offline


@pytest.fixture
def cli(empty):
    """On a service whose queue `default/main` has 4 CPUs, in the cohort `all`."""
    empty.apply(*team("default", cpu=4, cohort="all"))
    return empty


def node(name, cpu):
    status = {"allocatable": {"cpu": str(cpu)}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
