"""Where snapshots come from. `fetch` gives None for one that has not changed, and raises on any fault."""

import hashlib
import stat
from pathlib import Path

from ..core.client import Client, Reply
from ..core.errors import HostError, InputError, quoted
from ..core.paths import cache_folder
from ..core.snapshot import MAX_BYTES, Snapshot, decode, write_atomically
from .settings import log


def refusal(reply: Reply) -> HostError:
    if reply.status in (401, 403):
        return HostError(f"HTTP {reply.status}; TILETUNE_CLIENT_TOKEN is missing or wrong")
    if reply.status // 100 == 3:
        return HostError(f"HTTP {reply.status}; redirects are not followed, so give the final address")
    return HostError(f"HTTP {reply.status}: {quoted(reply.body[:200].decode(errors='replace'))}")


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
    def __init__(self, client: Client, chip: str) -> None:
        self._client = client
        self._chip = chip
        self._etag: str | None = None
        self._has_warned = False

    def __str__(self) -> str:
        return self._client.url

    def last_good(self) -> Snapshot | None:
        """The copy on disk of what this service last sent, to any process of this user."""
        try:
            snapshot = FileSource(self._copy_path(), self._chip).fetch()
        except (FileNotFoundError, NotADirectoryError):
            return None
        self._etag = f'"{snapshot.revision}"' if snapshot and snapshot.revision.isascii() else None
        return snapshot

    def fetch(self) -> Snapshot | None:
        reply = self._client.send("GET", f"/v1/snapshot?chip={self._chip}", etag=self._etag)
        if reply.status == 304 and self._etag:
            return None
        if reply.status != 200:
            raise refusal(reply)
        snapshot = _decode_for(self._chip, reply.body)
        self._keep(reply.body)
        etag = reply.headers.get("ETag", "")
        self._etag = etag if etag.isprintable() else None
        return snapshot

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
        service = hashlib.sha256(self._client.url.encode()).hexdigest()[:16]
        return cache_folder() / "snapshots" / f"{self._chip}-{service}.json"


def _decode_for(chip: str | None, data: bytes) -> Snapshot:
    snapshot = decode(data)
    if chip and snapshot.chip != chip:
        raise InputError(f"it is for {snapshot.chip}, not {chip}")
    return snapshot
