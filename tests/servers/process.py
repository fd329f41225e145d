"""A child process with a log file, and the small tools for waiting on one."""

import asyncio
import inspect
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

HOST = "127.0.0.1"
# Below the ports that the kernel gives to outgoing connections, so that none of those
# takes a server's port while it starts or restarts.
_PORTS = range(10_000, 20_000)  # and below the MASTER_PORTs that workers give out


def free_port():
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if can_bind(port):
            return port


def can_bind(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


async def eventually(condition, timeout=90, interval=0.05):
    """Poll `condition`, plain or async, until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"not true after {timeout} s: {condition}")
        await asyncio.sleep(interval)


class Process:
    """A command that can be started again after it is killed. As a context, it ends with it."""

    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self.log = Path(log)
        self.env = env or {}
        self.child = None
        self._log_start = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def output(self):
        """What it has written since its last start."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def start(self):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.env,
            )
        return self

    def wait_until(self, condition, timeout=180):
        deadline = time.monotonic() + timeout
        while not condition():
            if not self.running or time.monotonic() > deadline:
                raise RuntimeError(f"{self.command[0]} is not ready:\n{self.output[-3000:]}")
            time.sleep(0.05)

    def freeze(self):
        self.child.send_signal(signal.SIGSTOP)

    def wake(self):
        self.child.send_signal(signal.SIGCONT)

    def terminate(self, timeout=60):
        """Send SIGTERM, and return the exit status."""
        self.child.terminate()
        return self.child.wait(timeout)

    def kill(self):
        if self.child is not None:
            self.child.kill()
            self.child.wait()
