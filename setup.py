"""The list of packages and, with FAIRLOG_COMPILE=1, the modules that mypyc compiles.

All else about the package is in pyproject.toml. docs/contributing.md says what compiling changes.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from setuptools import find_packages, setup

COMPILED = {
    "domain": "entry pool",
    "domain/fold": "*",
    "domain/lifecycle": "*",
    "domain/scheduling": "**/*",
    "domain/state": "*",
    "domain/validation": "*",
    "projections": "describing history index pending projection routing workloads",
}
LEFT_OUT = [
    "__init__",
    # msgspec reads the annotations of their classes, and mypyc erases those without a word.
    *(
        f"state/{name}"
        for name in ("changes", "dependencies", "elements", "hold", "nodes", "usage")
    ),
    "state/config",  # `cached_property` needs a `__dict__`
    "state/vacancies",  # it compares tuples by identity, and mypyc copies them
]
COMPILER = ["mypy>=2.5,<2.6", "msgspec", "sortedcontainers", "sortedcontainers-stubs"]


def extensions():
    # The first run only tells the installer what to fetch, and has no compiler yet.
    if not find_spec("mypyc"):
        return []
    from mypyc.build import mypycify

    paths = sorted(
        str(path)
        for folder, names in COMPILED.items()
        for name in names.split()
        for path in Path("src/fairlog", folder).glob(f"{name}.py")
        if not any(path.match(f"{each}.py") for each in LEFT_OUT)
    )
    options = ["--config-file=", "--follow-imports=silent"]
    return mypycify(
        [*options, *paths], opt_level="2", debug_level="0", group_name="fairlog.domain.compiled"
    )


def packages():
    """The three top-level folders install under `fairlog`, as pyproject.toml maps them."""
    folders = find_packages(include=["domain*", "projections*", "streams*"])
    return sorted({*find_packages("src"), *(f"fairlog.{name}" for name in folders)})


if os.environ.get("FAIRLOG_COMPILE") == "1":
    setup(packages=packages(), setup_requires=COMPILER, ext_modules=extensions())
else:
    setup(packages=packages())
