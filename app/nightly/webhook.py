"""Posts JSON to a URL. No message repeats the URL, since a webhook's is usually its secret."""

import time

from ..core.client import NoAnswer, exchange
from ..core.errors import HostError

SILENCE_SECONDS = 10
PAUSES_SECONDS = (0, 1, 4)
"""Before each try."""


def post_json(url: str, body: object) -> None:
    for pause in PAUSES_SECONDS:
        time.sleep(pause)
        try:
            with exchange("POST", url, body, {}, SILENCE_SECONDS) as response:
                status = response.status
        except NoAnswer as error:
            problem = f"did not answer: {error}"
            continue
        except HostError as error:
            raise HostError(f"the webhook was not called: {error}") from None
        if status < 300:
            return
        problem = f"answered {status}"
        if status < 500 and status != 429:
            break
    raise HostError(f"the webhook {problem}")
