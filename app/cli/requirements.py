"""What to say when a command cannot import a package. This needs only the standard library."""

import re
import shlex
from importlib import metadata

from ..core.errors import HostError
from ..core.target import package_version


def explained(error: Exception) -> Exception:
    """The error as it is, unless it is a failed import and some of our own dependencies are missing."""
    if not isinstance(error, ImportError) or not package_version("tiletune"):
        return error
    # Those with a marker belong to an extra, which the backends ask for themselves.
    needed = (one for one in metadata.requires("tiletune") or () if ";" not in one)
    if missing := [one for one in needed if not package_version(re.split(r"[^\w.-]", one)[0])]:
        return HostError(
            f"{error}. tiletune was installed without its dependencies, which is enough for a model but not "
            f"for this command. To add them: pip install {shlex.join(missing)}"
        )
    return error
