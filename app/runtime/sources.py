"""Where snapshots come from. `fetch` gives None for one that has not changed, and raises on any fault."""

import hashlib
import stat
from pathlib import Path
from urllib.parse import quote, urlencode

from ..core.client import Client, Reply
from ..core.errors import HostError, InputError, quoted
from ..core.paths import cache_folder
from ..core.policy import Policy
from ..core.snapshot import MAX_BYTES, Snapshot, decode, write_atomically
from .settings import log
from .table import host_toolchain, own_hash

_MAX_NAMED_KERNELS = 80
"""Keeps the URL within what proxies take."""


class Refused(HostError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def refusal(reply: Reply) -> Refused:
    if reply.status in (401, 403):
        return Refused(f"HTTP {reply.status}; TILETUNE_CLIENT_TOKEN is missing or wrong")
    if reply.status // 100 == 3:
        return Refused(f"HTTP {reply.status}; redirects are not followed, so give the final address")
    text = quoted(reply.body[:200].decode(errors="replace"))
    return Refused(f"HTTP {reply.status}: {text}", reply.retry_after)


class FileSource:
    def __init__(self, path: Path, chip: str | None) -> None:
        # Absolute, since the process may change its directory.
        self.path = path.absolute()
        self.chip = chip
        self._stamp: object = None

    def __str__(self) -> str:
        return str(self.path)

    def fetch(self) -> Snapshot | None:
        status = self.path.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp == self._stamp:
            return None
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise InputError(f"it is not a regular file of at most {MAX_BYTES >> 20} MiB")
        snapshot = _decode_for(self.chip, self.path.read_bytes())
        self._stamp = stamp
        return snapshot


class ServerSource:
    """It says what this host can use."""

    def __init__(self, client: Client, policy: Policy) -> None:
        self._client = client
        self._policy = policy
        self._etag: str | None = None
        self._has_warned = False
        self.named: frozenset[str] = frozenset()
        """The operators whose kernel hash is sent. To work out all of them would delay the first snapshot."""

    def __str__(self) -> str:
        return self._client.url

    def last_good(self) -> Snapshot | None:
        """The copy on disk of what this service last sent, to any process of this user that asked alike."""
        try:
            snapshot = FileSource(self._copy_path(), self._policy.chip).fetch()
        except (FileNotFoundError, NotADirectoryError):
            return None
        self._etag = f'"{snapshot.revision}"' if snapshot and snapshot.revision.isascii() else None
        return snapshot

    def fetch(self) -> Snapshot | None:
        hashes = ((op, own_hash(op)) for op in sorted(self.named)[:_MAX_NAMED_KERNELS])
        kernels = "".join(f"&kernel={op}:{quote(found)}" for op, found in hashes if found)
        reply = self._client.send("GET", f"/v1/snapshot?{self._query()}{kernels}", etag=self._etag)
        if reply.status == 304 and self._etag:
            return None
        if reply.status != 200:
            raise refusal(reply)
        snapshot = _decode_for(self._policy.chip, reply.body)
        self._keep(reply.body)
        etag = reply.headers.get("ETag", "")
        self._etag = etag if etag.isprintable() else None
        return snapshot

    def _query(self) -> str:
        policy = self._policy
        allowed = {"allow_estimates": int(policy.allow_estimates), "allow_stale": int(policy.allow_stale)}
        versions = {name: version for name, version in vars(host_toolchain(policy.chip)).items() if version}
        return urlencode({"chip": policy.chip, **versions, **allowed})

    def _keep(self, data: bytes) -> None:
        try:
            path = self._copy_path()
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder.
            if not self._has_warned:
                log.warning("cannot keep a copy of the snapshot; set TILETUNE_CACHE_DIR: %s", error)
            self._has_warned = True

    def _copy_path(self) -> Path:
        service = hashlib.sha256(f"{self._client.url}?{self._query()}".encode()).hexdigest()[:16]
        return cache_folder() / "snapshots" / f"{self._policy.chip}-{service}.json"


def _decode_for(chip: str | None, data: bytes) -> Snapshot:
    snapshot = decode(data)
    if chip and snapshot.chip != chip:
        raise InputError(f"it is for {snapshot.chip}, not {chip}")
    return snapshot
