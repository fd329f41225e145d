"""Fetch the outside programs before the tests start, so that no test spends its time limit on it.

Whatever cannot be had is named here, and the tests that need it are skipped. Only the compiled
build fails instead.
"""

import shutil
import sysconfig
from pathlib import Path

from tests.kubernetes.programs import control_plane_programs
from tests.servers.programs import Missing, apt_install, kafka_jars, redis_server

# Each Debian package, and the names that its program goes by.
DEBIAN_PACKAGES = {
    "build-essential": ["cc"],
    "chromium": ["chromium", "chromium-browser"],
    "default-jre-headless": ["java"],
    "docker-compose": ["docker-compose"],
    "kcat": ["kcat"],
    "maven": ["mvn"],
    "openssl": ["openssl"],
}


def missing_packages():
    missing = [name for name, known in DEBIAN_PACKAGES.items() if not any(map(shutil.which, known))]
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return missing if has_headers else [*missing, "python3-dev"]


def main():
    if missing := missing_packages():
        apt_install(*missing)
    if missing := missing_packages():
        print(f"some tests cannot run; install {', '.join(missing)}")
    for fetch in (kafka_jars, redis_server, control_plane_programs):
        try:
            fetch()
        except Missing as why:
            print(f"some tests will be skipped: {why}")


if __name__ == "__main__":
    main()
