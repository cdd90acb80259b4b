"""Posts JSON to a URL. No message repeats the URL, since a webhook's is usually its secret."""

import json
import time
from http.client import HTTPException, InvalidURL
from urllib import request
from urllib.error import URLError
from urllib.parse import urlsplit

from ..core.errors import HostError

TIMEOUT_SECONDS = 10
PAUSES_SECONDS = (0, 1, 4)
"""Before each try."""


def post_json(url: str, body: object) -> None:
    # Without urllib's redirect handler, which would drop the body and then report success.
    opener = request.OpenerDirector()
    # A proxy would take a loopback address for its own.
    local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    for handler in (
        request.ProxyHandler({} if local else None),
        request.HTTPHandler(),
        request.HTTPSHandler(),
    ):
        opener.add_handler(handler)
    message = request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    for pause in PAUSES_SECONDS:
        time.sleep(pause)
        try:
            with opener.open(message, timeout=TIMEOUT_SECONDS) as reply:
                status = reply.status
        except (InvalidURL, ValueError):
            raise HostError("the webhook's URL cannot be used") from None
        except (OSError, HTTPException) as error:
            problem = f"did not answer: {error.reason if isinstance(error, URLError) else error}"
            continue
        if status < 300:
            return
        problem = f"answered {status}"
        if status < 500 and status != 429:
            break
    raise HostError(f"the webhook {problem}")
