"""Whether the service holds a fleet that starts together: exact counts, and quick polls and health checks.

    python benchmarks/fleet.py --database-url postgresql://... [--clients 2000] [--json]
    pg_virtualenv -t -o fsync=on python benchmarks/fleet.py --database-url postgresql:///postgres

The second form makes a throwaway PostgreSQL, on Debian and Ubuntu. A run needs two idle cores.

The server is `tiletune serve`. The fleet is threads of this process, with the dispatcher's own counters,
posts, schedule and HTTP client. They neither parse nor index snapshots, which real clients do on their own
hosts. Another process times polls and `/healthz` all along, on new connections, without waiting for replies.

    idle     No fleet yet.
    running  All clients connect at one instant for their first snapshot, and then poll and post. Some
             replies to posts are lost. Every champion is timed again, with noise and no new config.
    exit     All clients make their last post at one instant. Each hangs up after a second of silence.

No time in the champions was measured or estimated. The database must be empty. Linux only.
Exit status 1 if the counts are not exact, or if a 99th percentile of the running fleet misses its target.
"""

import argparse
import asyncio
import json
import math
import multiprocessing
import os
import random
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from seed import CHIPS, made_up_champions

from tiletune.core.client import Client, NoAnswer, Reply, Silence
from tiletune.core.kernel_hash import kernel_hash
from tiletune.core.results import OTHER_TIMES, SpaceCounts
from tiletune.core.snapshot import MAX_BYTES
from tiletune.core.target import Target
from tiletune.core.workload import Workload
from tiletune.runtime import demand
from tiletune.runtime.background import Background
from tiletune.runtime.demand import Demand
from tiletune.runtime.dispatcher import _EXIT_WAIT_SECONDS, SILENCE_SECONDS
from tiletune.runtime.sources import Refused
from tiletune.runtime.table import host_toolchain
from tiletune.store import Store, open_store

CHIP = CHIPS[0]
OPS = ("rms_norm", "layer_norm")
NOISE = {"device": 0.01, "host": 0.03}
"""The standard deviation of a time from one night to the next, as a share of it."""
MOST_OF_IDLE, MOST_MS = 10, 1000
"""A 99th percentile must be within one of the two."""
_STORING_SECONDS = 60

Probes = list[tuple[str, float, float]]
"""The route, when it was asked, and the seconds that it took."""


@dataclass
class Tally:
    """Lists, since an append is safe between threads."""

    posts: list[tuple[str, float]] = field(default_factory=list)
    polls: list[tuple[str, float]] = field(default_factory=list)
    calls: list[int] = field(default_factory=list)
    downloads: list[int] = field(default_factory=list)
    """The bytes of each poll's reply, as sent."""


class Link(Client):
    """Notes each request, and loses a share of the replies to posts."""

    def __init__(self, port: int, tally: Tally, lost: float, seed: int) -> None:
        super().__init__(f"http://127.0.0.1:{port}", None, SILENCE_SECONDS, MAX_BYTES)
        self._tally, self._lost, self._chance = tally, lost, random.Random(seed)

    def send(self, method: str, path: str, document: object = None, etag: str | None = None) -> Reply:
        start, status = time.monotonic(), "no answer"
        try:
            reply = super().send(method, path, document, etag)
            status = str(reply.status)
            if document and status == "200" and self._chance.random() < self._lost:
                status = "reply lost"
                raise Silence(status)
            return reply
        finally:
            (self._tally.posts if document else self._tally.polls).append((status, time.monotonic() - start))


class Model:
    """One process of the fleet."""

    def __init__(
        self, link: Link, name: str, workloads: Sequence[Workload], tally: Tally, period: float
    ) -> None:
        self._link, self._tally = link, tally
        self.demand = Demand(CHIP, name, {})
        self._counters = [self.demand.counter(workload, ("measured", None)) for workload in workloads]
        self.poster, self.poller = (
            Background(self._post, period, "post"),
            Background(self._poll, period, "poll"),
        )
        self.path = self.etag = ""
        self.is_ending = self.has_ended = False

    def call(self) -> None:
        for counter in self._counters:
            counter.calls += 100
        self._tally.calls.append(100 * len(self._counters))

    def _post(self) -> float | None:
        if self.has_ended:
            return None
        self.call()
        is_last = self.is_ending
        try:
            if is_last:
                self.demand.post_last(self._link, _EXIT_WAIT_SECONDS)
            else:
                self.demand.post(self._link)
        except Refused as error:
            return error.retry_after
        except NoAnswer:
            pass
        finally:
            self.has_ended = is_last
        return None

    def _poll(self) -> float | None:
        try:
            reply = self._link.send("GET", self.path, etag=self.etag)
        except NoAnswer:
            return None
        self._tally.downloads.append(int(reply.headers.get("Content-Length", 0)))
        self.etag = reply.headers.get("ETag", self.etag)
        return reply.retry_after


async def _get(port: int, path: str, etag: str = "") -> tuple[int, str, bytes]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = f"Host: 127.0.0.1\r\nConnection: close\r\nAccept-Encoding: gzip\r\nIf-None-Match: {etag}"
    writer.write(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    tag = re.search(r"etag: (\S+)", head.decode())
    return int(head.split()[1]), tag[1] if tag else "", body


def _probe(port: int, path: str, rate: float, pipe: Connection) -> None:
    found: Probes = []

    async def one(name: str, path: str, etag: str, due: float) -> None:
        try:
            status, _, _ = await _get(port, path, etag)
        except (OSError, IndexError):
            status = 0
        found.append((name, due, time.monotonic() - due if status in (200, 304) else math.inf))

    async def run() -> None:
        _, etag, _ = await _get(port, path)
        pipe.send("ready")
        due = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while not pipe.poll():
                for name, asked in (("poll", path), ("healthz", "/healthz")):
                    due += 0.5 / rate
                    await asyncio.sleep(due - time.monotonic())
                    tasks.create_task(one(name, asked, etag, due))

    asyncio.run(run())
    pipe.send(found)


@contextmanager
def _serving(url: str) -> Iterator[tuple[int, int]]:
    """Yields the port and the process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ours = {name: value for name, value in os.environ.items() if not name.startswith("TILETUNE_")}
    command = [sys.executable, "-m", "tiletune", "serve", "--port", str(port)]
    with subprocess.Popen(command, env=ours | {"TILETUNE_DATABASE_URL": url}) as server:
        try:
            while server.poll() is None:
                try:
                    asyncio.run(_get(port, "/healthz"))
                    break
                except OSError:
                    time.sleep(0.1)
            else:
                raise SystemExit("the server did not start")
            yield port, server.pid
        finally:
            server.terminate()


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _workloads(count: int, model: int) -> list[Workload]:
    shapes = product(range(128, 1 << 20, 128), OPS, range(14))
    some = islice(shapes, model * count, (model + 1) * count)
    return [Workload.create(op, "bf16", (2**power, width)) for width, op, power in some]


def _tune(store: Store, workloads: Sequence[Workload]) -> None:
    """Each workload gets a champion for the fleet's toolchain, one for an older, and an estimate."""
    own, chance = host_toolchain(CHIP), random.Random(0)
    kinds = ((own, "msprof"), (replace(own, triton="3.1.0"), "msprof"), (own, "estimate"))
    made_up = made_up_champions(len(workloads), [CHIP])
    for (workload, times), (tools, source) in product(zip(workloads, made_up, strict=True), kinds):
        target = Target(CHIP, tools, kernel_hash(workload.op))
        hosts = {"host_time_us": chance.uniform(20, 40), "vendor_host_time_us": chance.uniform(10, 30)}
        changes: dict[str, Any] = {"workload": workload, "target": target, "source": source, **hosts}
        champion = replace(times, **changes, min_rows=workload.rows // 2 + 1, max_rows=2 * workload.rows)
        run_id = store.runs.begin(workload, target, champion.source, {}, 1)
        store.champions.promote(run_id, champion)
        store.runs.end(run_id, "finished", SpaceCounts())


def _retime(store: Store, seconds: float) -> int:
    chance, stored = random.Random(1), store.timings.champions(CHIP, "msprof")
    for one in stored:
        due = time.monotonic() + seconds / len(stored)
        times: dict[str, Any] = {
            name: value * chance.gauss(1, NOISE["host" if "host" in name else "device"])
            for name in ("time_us", *OTHER_TIMES)
            if (value := getattr(one.champion, name))
        }
        store.timings.confirm(one.id, replace(one.champion, **times))
        time.sleep(max(due - time.monotonic(), 0))
    return len(stored)


def _start_together(port: int, path: str, fleet: Sequence[Model]) -> dict[str, float]:
    async def one(model: Model) -> tuple[float, int]:
        status, model.etag, body = await _get(port, path)
        if status != 200:
            raise SystemExit(f"a first snapshot was answered with {status}")
        model.path = path
        return time.monotonic() - start, len(body)

    async def together() -> list[tuple[float, int]]:
        return await asyncio.gather(*map(one, fleet))

    start = time.monotonic()
    seconds, sizes = zip(*asyncio.run(together()), strict=True)
    for model in fleet:
        model.poster.start()
        model.poller.start()
    return {"all_served_after_seconds": round(max(seconds), 2), "megabytes": round(sum(sizes) / 1e6, 2)}


def _exit_together(fleet: Sequence[Model], store: Store, tally: Tally) -> None:
    """Returns once the server has stored all the calls, or has had time to."""
    for model in fleet:
        model.poller.stop()
    for model in fleet:
        model.is_ending = True
        model.poster.run(last_chance=True)
    while not all(model.has_ended for model in fleet):
        time.sleep(0.2)
    give_up = time.monotonic() + _STORING_SECONDS
    while store.demand.coverage(CHIP).calls < sum(tally.calls) and time.monotonic() < give_up:
        time.sleep(0.5)
    for model in fleet:
        model.poster.stop()


def _milliseconds(seconds: Sequence[float]) -> dict[str, float]:
    ranked = sorted(seconds) or [math.nan]
    shares = {"p50": 0.5, "p99": 0.99, "max": 1}
    return {
        name: round(1e3 * ranked[math.ceil(share * len(ranked)) - 1], 1) for name, share in shares.items()
    }


def _requests(noted: Sequence[tuple[str, float]]) -> dict[str, Any]:
    return {**Counter(status for status, _ in noted), "ms": _milliseconds([taken for _, taken in noted])}


def measure(url: str, options: argparse.Namespace) -> dict[str, Any]:
    by_model = [_workloads(options.workloads, model) for model in range(options.models)]
    versions = {name: version for name, version in vars(host_toolchain(CHIP)).items() if version}
    kernels = [f"{op}:{kernel_hash(op)}" for op in OPS]
    whole = f"/v1/snapshot?chip={CHIP}"
    path = f"{whole}&{urlencode({**versions, 'kernel': kernels}, doseq=True)}"
    tally, (pipe, far_end) = Tally(), multiprocessing.Pipe()
    with open_store(url) as store:
        if store.champions.page().total or store.demand.page().total:
            raise SystemExit("the database is not empty")
        _tune(store, by_model[0])
        fleet = []
        with _serving(url) as (port, pid):
            for number in range(options.clients):
                link, model = Link(port, tally, options.lost, number), number % options.models
                fleet.append(Model(link, f"model-{model}", by_model[model], tally, options.period))
            sizes = [len(asyncio.run(_get(port, one))[2]) for one in (whole, path)]
            spawn = multiprocessing.get_context("spawn")
            spawn.Process(target=_probe, args=(port, path, options.probes, far_end), daemon=True).start()
            pipe.recv()
            moments = [time.monotonic()]
            time.sleep(options.idle)
            moments.append(time.monotonic())
            cpu = _cpu_seconds(pid)
            first = _start_together(port, path, fleet)
            retimed = _retime(store, options.seconds / 3)
            time.sleep(max(moments[1] + options.seconds - time.monotonic(), 0))
            moments.append(time.monotonic())
            cpu, posts = _cpu_seconds(pid) - cpu, len(tally.posts)
            _exit_together(fleet, store, tally)
            moments.append(time.monotonic())
            pipe.send("stop")
            probes: Probes = pipe.recv()
        stored = store.demand.coverage(CHIP).calls
    phases = {
        phase: {
            route: _milliseconds([taken for name, at, taken in probes if name == route and start <= at < end])
            for route in ("poll", "healthz")
        }
        for phase, start, end in zip(("idle", "running", "exit"), moments, moments[1:], strict=False)
    }
    return {
        "database": url.partition(":")[0],
        "calls": {"made": sum(tally.calls), "stored": stored},
        **{f"{phase}_ms": routes for phase, routes in phases.items()},
        "running_p99_of_idle": {
            route: round(phases["running"][route]["p99"] / idle["p99"], 1)
            for route, idle in phases["idle"].items()
        },
        "snapshot_bytes_as_sent": dict(zip(("whole", "filtered"), sizes, strict=True)),
        "first_snapshots": first,
        "champions_timed_again": retimed,
        "bytes_downloaded_after": sum(tally.downloads),
        "polls": _requests(tally.polls),
        "running_posts": _requests(tally.posts[:posts]),
        "server_cores_while_running": round(cpu / (moments[2] - moments[1]), 2),
        "exit_posts": _requests(tally.posts[posts:]),
        "exit_seconds": round(moments[3] - moments[2], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--database-url", help="empty; by default, a temporary SQLite file")
    parser.add_argument("--clients", type=int, default=2000)
    parser.add_argument("--workloads", type=int, default=112, help="of each client")
    parser.add_argument("--models", type=int, default=1, help="each has workloads of its own")
    parser.add_argument("--period", type=float, default=60, help="as TILETUNE_REFRESH_SECONDS")
    parser.add_argument("--seconds", type=float, default=120, help="that the fleet runs for")
    parser.add_argument("--idle", type=float, default=10, help="seconds that the idle server is timed for")
    parser.add_argument("--probes", type=float, default=20, help="timed requests a second, of each route")
    parser.add_argument("--lost", type=float, default=0.02, help="the share of posts whose reply is lost")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Each thread that waits for the interpreter wakes at this interval. At 5 ms, thousands do nothing else.
    sys.setswitchinterval(5)
    # Real clients each read their versions on their own host.
    vars(demand)["host_toolchain"] = cache(host_toolchain)
    with tempfile.TemporaryDirectory() as folder:
        result = measure(options.database_url or f"sqlite:///{folder}/fleet.db", options)
    lines = (f"{name}: {value}" for name, value in result.items())
    print(json.dumps(result, indent=2) if options.json else "\n".join(lines))
    if result["calls"]["made"] != result["calls"]["stored"]:
        raise SystemExit("the stored calls are not those that were made")
    for route, running in result["running_ms"].items():
        if not (running["p99"] < MOST_MS or result["running_p99_of_idle"][route] <= MOST_OF_IDLE):
            raise SystemExit(f"the 99th percentile of {route} misses its target")


if __name__ == "__main__":
    main()
