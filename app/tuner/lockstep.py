"""Runs searches and races side by side, so that the readings which they ask for can share traces."""

from collections.abc import Generator, Mapping
from typing import TypeVar, cast

from ..backends.base import Backend, Request, jobs_ahead, last_deadline
from ..core.errors import InputError, TiletuneError
from ..core.results import Measurement

Key = TypeVar("Key")
Result = TypeVar("Result")

Steps = Generator[Request, list[Measurement], Result]
"""Work that yields whenever it needs readings. An error in taking them is raised where it yielded.

A request with no subjects asks only for its compiles, so that several can fill the compilers together.
"""
_Reply = list[Measurement] | TiletuneError | None


def alone(backend: Backend, steps: Steps[Result]) -> Result:
    return together(backend, {None: steps})[None]


def together(backend: Backend, work: Mapping[Key, Steps[Result]]) -> dict[Key, Result]:
    results: dict[Key, Result] = {}
    waiting: dict[Key, Request] = {}

    def resume(key: Key, reply: _Reply) -> None:
        steps = work[key]
        try:
            failed = isinstance(reply, TiletuneError)
            waiting[key] = steps.throw(reply) if failed else steps.send(reply)  # type: ignore[arg-type]
        except StopIteration as stop:
            results[key] = cast(Result, stop.value)

    for key in work:
        resume(key, None)
    while waiting:
        if keys := [key for key, request in waiting.items() if request.ahead and not request.subjects]:
            requests = [waiting.pop(key) for key in keys]
            backend.compile_together(jobs_ahead(requests), last_deadline(requests))
            for key in keys:
                resume(key, [])
            continue
        # Where no trace is shared, one request at a time loses least to a deadline.
        keys = list(waiting)[: None if backend.shares_traces else 1]
        for key, reply in zip(keys, _replies(backend, [waiting.pop(key) for key in keys]), strict=True):
            resume(key, reply)
    return results


def _replies(backend: Backend, requests: list[Request]) -> list[_Reply]:
    try:
        return [*backend.measure_rows(requests)]
    except TiletuneError as error:
        if isinstance(error, InputError) and len(requests) > 1:  # One workload's fault, such as its size.
            return [reply for request in requests for reply in _replies(backend, [request])]
        return [error] * len(requests)
