"""A real Redis server that keeps nothing on disk."""

import secrets
from pathlib import Path

from tests.servers.certificates import self_signed
from tests.servers.process import HOST, Process, free_port
from tests.servers.programs import redis_server


class RedisServer(Process):
    """With `secure`, it asks for `.password` and speaks only TLS, signed by `.ca_file`."""

    def __init__(self, folder, *, port=None, secure=False):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        command = [redis_server(), "--bind", HOST, "--save", "", "--dir", folder]
        if secure:
            self.password = secrets.token_hex(12)
            self.ca_file, key = self_signed(folder)
            self.url = f"rediss://:{self.password}@{HOST}:{self.port}/0?ssl_ca_certs={self.ca_file}"
            command += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", self.ca_file, "--tls-key-file", key]
            command += ["--requirepass", self.password]
        else:
            self.url = f"redis://{HOST}:{self.port}/0"
            command += ["--port", self.port]
        super().__init__(command, folder / "redis.log")

    def start(self):
        super().start()
        self.wait_until(lambda: "Ready to accept connections" in self.output)
        return self
