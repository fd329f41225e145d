"""Files to read, and the command line to read them with."""

import yaml
from typer.testing import CliRunner

from fairlog.cli.main import app


def write(folder, content, name="input.yaml"):
    """Bytes and text are written as they are, and a list as YAML documents."""
    if isinstance(content, list):
        content = yaml.safe_dump_all(content)
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def fairlog(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
