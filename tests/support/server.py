"""A real `tiletune serve` in a child process."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

TILETUNE = [sys.executable, "-c", "from tiletune.cli.main import main; main()"]


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    client: httpx.Client
    log: Path
    """Its standard output and error."""


@contextmanager
def running_server(database_url, *arguments, port=0, env=None):
    """Yields once the server answers. `env` adds variables, and `arguments` follow `serve`."""
    with tempfile.NamedTemporaryFile(prefix="tiletune-serve-", suffix=".log") as output:
        process = subprocess.Popen(
            [*TILETUNE, "serve", "--port", str(port), *arguments],
            env={**os.environ, "TILETUNE_DATABASE_URL": database_url, **(env or {})},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        try:
            log = Path(output.name)
            url = _announced_url(process, log)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.get("/healthz")
                yield Server(url, process, client, log)
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()


def _announced_url(process, log):
    give_up = time.monotonic() + 90
    while not (found := re.search(r"\bat\s+(http://\S+:\d+)\D", log.read_text())):
        assert process.poll() is None and time.monotonic() < give_up, f"no server:\n{log.read_text()}"
        time.sleep(0.05)
    return found[1]
