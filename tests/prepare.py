"""Fetch the outside programs before the tests start, so that no test spends its time limit on it.

Whatever cannot be had is named here, and the tests that need it are skipped.
"""

import os
import shutil
import subprocess

from tests.servers.programs import Missing, kafka_jars, redis_server

DEBIAN_PACKAGES = {
    "chromium": "chromium",
    "docker-compose": "docker-compose",
    "java": "default-jre-headless",
    "kcat": "kcat",
    "mvn": "maven",
    "openssl": "openssl",
}


def missing_packages():
    return [package for program, package in DEBIAN_PACKAGES.items() if not shutil.which(program)]


def install_as_root(packages):
    if packages and os.geteuid() == 0 and shutil.which("apt-get"):
        print("installing", ", ".join(packages), flush=True)
        quiet = {
            "env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
            "stdout": subprocess.DEVNULL,
        }
        subprocess.run(["apt-get", "update"], check=False, **quiet)
        subprocess.run(
            ["apt-get", "install", "-y", "--no-install-recommends", *packages], check=False, **quiet
        )


def main():
    install_as_root(missing_packages())
    if missing := missing_packages():
        print(f"some tests will be skipped; install {', '.join(missing)}")
    for fetch in (kafka_jars, redis_server):
        try:
            fetch()
        except Missing as why:
            print(f"some tests will be skipped: {why}")


if __name__ == "__main__":
    main()
