"""A release's own code, kept as an archive so that tests can run it without the repository's history."""

import tarfile

ARCHIVE = "package.tar.xz"
_INSTALLED_AS = {"app": "tiletune", "migrations": "tiletune/migrations"}


def pack(checkout, release):
    """Archive the package of `checkout`, laid out as it is installed, in the folder of a release."""
    with tarfile.open(release / ARCHIVE, "x:xz") as archive:
        for folder, name in _INSTALLED_AS.items():
            archive.add(checkout / folder, name, filter=_portable)


def unpack(release, folder):
    with tarfile.open(release / ARCHIVE) as archive:
        archive.extractall(folder, filter="data")


def _portable(member):
    """The same source gives the same archive, whoever packs it."""
    if "__pycache__" in member.name:
        return None
    mode = 0o755 if member.isdir() else 0o644
    return member.replace(mtime=0, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)
