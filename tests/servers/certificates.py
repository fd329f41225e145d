"""A throwaway self-signed certificate for the loopback address."""

import subprocess

from tests.servers.process import HOST
from tests.servers.programs import find


def self_signed(folder, name="localhost"):
    """Return the certificate's file, which is also its own authority, and the key's."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}-key.pem"
    command = [find("openssl", install="OpenSSL"), "req", "-x509", "-nodes", "-days", "2"]
    command += ["-newkey", "rsa:2048", "-keyout", key, "-out", certificate]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST},DNS:localhost"]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
