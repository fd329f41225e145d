"""Installed outside the checkout, `fairlog demo` runs. Dependencies are this environment's."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
"""No more than the image is built from."""
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, cwd):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_of_the_sources(folder):
    folder.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            junk = shutil.ignore_patterns("__pycache__", "*.egg-info")
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=junk)
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def wheel(sources):
    """Made from the source distribution, as a release's is."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", cwd=sources)
    return next((sources / "dist").glob("*.whl"))


def git_url(sources):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *command, cwd=sources)
    return f"git+{sources.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_from_an_installation(tmp_path, package):
    sources, home = copy_of_the_sources(tmp_path / "sources"), tmp_path / "venv"
    venv.create(home)
    python = home / "bin" / "python"
    site = Path(sysconfig.get_path("purelib", vars={"base": str(home)}))
    # A path in a .pth file lends its packages, but not its own .pth files: not the checkout.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        "--ignore-installed",
    ]
    run(python, *PIP, "install", *flags, package(sources), cwd=tmp_path)

    wanted = {
        path.relative_to(sources / folder).as_posix()
        for folder in ("src/fairlog", "")
        for top in ([""] if folder else ["domain", "projections", "streams"])
        for path in (sources / folder / top).rglob("*.*")
    }
    shutil.rmtree(sources)
    assert {name for name in wanted if not (site / "fairlog" / name).exists()} == set()
    where = run(python, "-c", "import fairlog.domain as d; print(d.__file__)", cwd=tmp_path)
    assert where.startswith(str(site))
    version = run(home / "bin" / "fairlog", "--version", cwd=tmp_path).split()[1]
    assert (site / f"fairlog-{version}.dist-info").is_dir()
    assert "Audit passed" in run(home / "bin" / "fairlog", "demo", cwd=tmp_path)
