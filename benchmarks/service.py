"""How fast the service answers with a large database, against an empty route on the same server.

    python benchmarks/service.py [--database-url URL] [--json]

The server is `tiletune serve`'s, in one process, with both tokens set. Three async routes are added for
comparison, each ahead of ours in the router:

    empty   No body, behind the same guard, metrics and route class as ours.
    braces  The same, with the body `{}`. Any body costs uvicorn a second write to the socket.
    bare    No body, in a FastAPI application that has nothing else.

The rounds are interleaved, and each ratio is the median over rounds. Linux only, since the server's CPU time
is read from /proc.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import random
import re
import selectors
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from threading import Event
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel, SecretStr
from seed import CHIPS, made_up_champions, seed
from starlette.types import Receive, Scope, Send

from tiletune.api.app import create_app
from tiletune.api.busy import busy_router
from tiletune.cli.serve import run_server
from tiletune.core.results import Champion, SpaceCounts
from tiletune.logs import configure_logging
from tiletune.settings import Settings
from tiletune.store import open_store

CHIP = CHIPS[0]
SNAPSHOT = f"/v1/snapshot?chip={CHIP}"
TOKEN = {"Authorization": "Bearer benchmark-client"}
CONNECTIONS = 16
SETTLING_SECONDS = 0.3
BASELINES = ("empty", "braces", "bare")
_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def get(self, path: str, **headers: str) -> tuple[int, str, bytes]:
        """The status, the ETag and the body."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET", path, headers={**TOKEN, "Accept-Encoding": "gzip", **headers})
            reply = connection.getresponse()
            body = gzip.decompress(reply.read()) if reply.getheader("Content-Encoding") else reply.read()
            return reply.status, reply.getheader("ETag", ""), body

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self) -> int:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") >> 20


class Load:
    """Requests that are encoded ahead of time, so that the client costs far less than the server."""

    def __init__(self, paths: Sequence[str], status: int = 200, **headers: str) -> None:
        lines = "".join(f"{name}: {value}\r\n" for name, value in (TOKEN | headers).items())
        self._requests = cycle(
            f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n".encode() for path in paths
        )
        self._status_line = b"HTTP/1.1 %d " % status

    def run(self, server: Server, stop: Callable[[], bool]) -> int:
        """Keep every connection busy until told to stop, and return the number of replies."""
        replies = 0
        with selectors.DefaultSelector() as waiting, ExitStack() as sockets:
            for _ in range(CONNECTIONS):
                connection = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                waiting.register(connection, selectors.EVENT_READ, (connection, bytearray()))
                connection.sendall(next(self._requests))
            while waiting.get_map():
                for key, _ in waiting.select():
                    connection, received = key.data
                    if self._completes(received, connection.recv(65536)):
                        replies += 1
                        if stop():
                            waiting.unregister(connection)
                        else:
                            connection.sendall(next(self._requests))
        return replies

    def _completes(self, received: bytearray, more: bytes) -> bool:
        received += more
        head, ended, body = received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if more and (not ended or (length and len(body) < int(length[1]))):
            return False
        if not head.startswith(self._status_line):
            raise SystemExit(f"unexpected reply: {bytes(received[:300])!r}")
        received.clear()
        return True


class NoParameters(BaseModel):
    pass


def _serve(url: str, listener: socket.socket) -> None:
    tokens = {"admin_token": SecretStr("benchmark-admin"), "client_token": SecretStr("benchmark-client")}
    settings = Settings(database_url=url).model_copy(update=tokens)
    configure_logging(settings)
    service, bare = create_app(settings), FastAPI(openapi_url=None)

    router = busy_router("benchmark")

    @bare.get("/bare")
    async def nothing() -> Response:
        return Response()

    @router.get("/empty")
    async def empty(request: Request, query: Annotated[NoParameters, Query()]) -> Response:
        return Response()

    @router.get("/braces")
    async def braces(request: Request, query: Annotated[NoParameters, Query()]) -> Response:
        return Response(b"{}", media_type="application/json")

    service.router.routes[:0] = router.routes

    async def both(scope: Scope, receive: Receive, send: Send) -> None:
        await (bare if scope.get("path") == "/bare" else service)(scope, receive, send)

    run_server(both, listener)


@contextmanager
def _running(url: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(url, listener))
        process.start()
        port = listener.getsockname()[1]
    try:
        yield Server(port, process.pid or 0)
    finally:
        process.terminate()
        process.join()


def _query(champion: Champion, row_count: int, names_target: bool) -> str:
    workload, target = champion.workload, champion.target
    query = {
        "op": workload.op,
        "chip": CHIP,
        "dtype": workload.dtype,
        "shape": f"{row_count}x{workload.width}",
    }
    if names_target:
        query |= {"cann": str(target.toolchain.cann), "triton": target.toolchain.triton}
        query["kernel_hash"] = target.kernel_hash
    return f"/v1/configs/best?{urlencode(query)}"


def _queries(champions: Sequence[Champion]) -> list[str]:
    """One per champion, shuffled. Half ask for another row count in its range, and half name their target."""
    chance, queries = random.Random(0), []
    for one in champions:
        rows = one.workload.rows
        near = rows - chance.randint(1, rows // 12)
        queries.append(_query(one, chance.choice([rows, near]), chance.random() < 0.5))
    chance.shuffle(queries)
    return queries


def _rates(
    server: Server, loads: dict[str, Load], rounds: int, seconds: float
) -> dict[str, dict[str, float]]:
    def one_round(load: Load) -> tuple[float, float]:
        # A server that has been quiet asks the database more often at first, which is not its sustained rate.
        settled = time.perf_counter() + SETTLING_SECONDS
        load.run(server, lambda: time.perf_counter() > settled)
        cpu, start = server.cpu_seconds(), time.perf_counter()
        replies = load.run(server, lambda: time.perf_counter() > start + seconds)
        return replies / (time.perf_counter() - start), (server.cpu_seconds() - cpu) / replies

    warmed = [{name: one_round(load) for name, load in loads.items()} for _ in range(rounds + 1)][1:]
    return {
        name: {
            "requests_per_second": round(median(one[name][0] for one in warmed)),
            **{
                f"of_{base}": round(median(one[name][0] / one[base][0] for one in warmed), 2)
                for base in BASELINES
            },
            "cpu_us_per_request": round(1e6 * median(one[name][1] for one in warmed)),
        }
        for name in loads
    }


def _visibility(server: Server, url: str, champions: Sequence[Champion], load: Load) -> dict[str, float]:
    """The longest wait from a promotion in this process to a reply that holds it, on a saturated server."""
    waits: dict[str, list[float]] = {"best": [], "snapshot": []}
    done = Event()
    with open_store(url) as store, ThreadPoolExecutor(1) as background:
        busy = background.submit(load.run, server, done.is_set)
        try:
            for old in champions:
                _, tag, _ = server.get(SNAPSHOT, **{"If-None-Match": "*"})
                new = replace(old, config=old.config.replace(BT=random.randrange(10**5, 10**6)))
                mark = b'"BT":%d' % new.config.tile_rows
                run_id = store.runs.begin(new.workload, new.target, new.source, {}, 1)
                store.champions.promote(run_id, new)
                start = time.perf_counter()
                while mark not in server.get(_query(new, new.workload.rows, True))[2]:
                    time.sleep(0.01)
                waits["best"].append(time.perf_counter() - start)
                while mark not in server.get(SNAPSHOT, **{"If-None-Match": tag})[2]:
                    time.sleep(0.01)
                waits["snapshot"].append(time.perf_counter() - start)
                store.runs.end(run_id, "finished", SpaceCounts())
        finally:
            done.set()
        busy.result()
    return {name: round(max(seconds), 2) for name, seconds in waits.items()}


def measure(url: str, champions: int, trials: int, rounds: int, seconds: float) -> dict[str, Any]:
    with open_store(url) as store:
        stored = store.champions.page().total
    if not stored:
        seed(url, champions, trials, chips=[CHIP])
    elif stored != champions:
        raise SystemExit(f"the database holds {stored} champions, so this benchmark did not fill it")
    made_up = list(made_up_champions(champions, [CHIP]))
    queries = _queries(made_up)
    start = time.perf_counter()
    with _running(url) as server:
        server.get("/healthz")
        started = time.perf_counter() - start
        _, tag, _ = server.get(SNAPSHOT)
        loads = {
            **{name: Load([f"/{name}"]) for name in BASELINES},
            "best": Load(queries),
            "snapshot": Load([SNAPSHOT], 304, **{"If-None-Match": tag}),
        }
        return {
            "champions": champions,
            "trials": trials,
            "distinct_queries": len(set(queries)),
            "start_seconds": round(started, 1),
            "routes": _rates(server, loads, rounds, seconds),
            "visible_after_seconds": _visibility(server, url, random.sample(made_up, 5), loads["best"]),
            "server_memory_mib": server.memory_mib(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--database-url", help="empty, or filled by an earlier run; by default, a temporary file"
    )
    parser.add_argument("--champions", type=int, default=100_000, help="all on one chip")
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1, help="per route and round")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = arguments.database_url or f"sqlite:///{folder}/service.db"
        result = measure(url, arguments.champions, arguments.trials, arguments.rounds, arguments.seconds)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    print(f"{'route':10}{'requests/s':>12}{'of empty':>10}{'of braces':>10}{'of bare':>10}{'CPU us':>10}")
    for name, row in result.pop("routes").items():
        print("{:10}{:12}{:10.2f}{:10.2f}{:10.2f}{:10}".format(name, *row.values()))
    for name, value in result.items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
