import asyncio
import json

import pytest
from fastapi import HTTPException

from tests.support.databases import sqlite_only
from tests.support.records import CHIP
from tiletune.api import limits

JSON = {"Content-Type": "application/json; charset=utf-8"}


def _post(client, content):
    reply = client.post("/v1/demand", content=content, headers=JSON)
    return reply.status_code, reply.json().get("detail")


def _read_body(receive, **headers):
    raw = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    with pytest.raises(HTTPException) as refusal:
        asyncio.run(limits.checked_body({"type": "http", "headers": raw}, receive))
    return refusal.value.status_code


@sqlite_only
def test_input_past_a_limit_is_refused_with_the_limit(client):
    valid = json.dumps({"chip": CHIP}).encode()
    assert _post(client, valid.ljust(limits.MAX_BODY_BYTES)) == (200, None)
    assert _post(client, b"\xef\xbb\xbf" + valid) == (200, None)
    too_large = (413, "the body is larger than the limit of 1048576 bytes")
    assert _post(client, valid.ljust(limits.MAX_BODY_BYTES + 1)) == too_large
    assert _post(client, iter([valid, b" " * limits.MAX_BODY_BYTES])) == too_large

    too_deep = (422, "the body is nested deeper than the limit of 16 levels")
    assert _post(client, b"[" * 16 + b"]" * 16) != too_deep
    assert _post(client, b"[" * 17 + b"]" * 17) == too_deep
    assert _post(client, b'{"a":' * 100_000) == too_deep

    assert client.get(f"/v1/runs?op={'a' * limits.MAX_URL_BYTES}").status_code == 414
    assert "less than or equal to 1000" in client.get("/v1/runs?limit=1001").json()["detail"]
    huge = client.get(f"/v1/configs/best?op=softmax&chip={CHIP}&dtype=fp16&shape=1x{2**24 + 1}")
    assert (huge.status_code, str(2**24) in huge.text) == (422, True)


@sqlite_only
def test_a_body_that_is_not_strict_json_is_bad_input(client):
    for body in (b"{", b'{"chip": NaN}', b'{"chip": "\\ud800"}', b'{"chip": "\xff"}', b"9" * 5000):
        status, detail = _post(client, body)
        assert (status, detail.startswith("the body is not valid JSON")) == (422, True), body


def test_an_endless_or_stalled_body_is_not_waited_for(monkeypatch):
    chunks = []

    async def endless():
        chunks.append(b" " * 65536)
        return {"type": "http.request", "body": chunks[-1], "more_body": True}

    assert (_read_body(endless, content_length=str(10**12)), len(chunks)) == (413, 0)
    assert (_read_body(endless, transfer_encoding="chunked"), len(chunks)) == (413, 17)
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    assert _read_body(asyncio.Event().wait) == 408
