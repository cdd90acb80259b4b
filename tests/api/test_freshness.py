import asyncio

import pytest

from tiletune.api import freshness
from tiletune.core.errors import HostError


class Database:
    """Its index is the number of times that it was asked."""

    def __init__(self):
        self.looks, self.now, self.down = 0, 0.0, False

    def by_chip(self):
        self.looks += 1
        if self.down:
            raise HostError("refused")
        return {"chip": self.looks}


@pytest.fixture
def database(monkeypatch):
    def tick():
        fake.now += 1e-6
        return fake.now

    fake = Database()
    monkeypatch.setattr(freshness, "monotonic", tick)
    return fake


def test_a_quiet_server_always_looks_and_a_busy_one_looks_often_enough(database):
    async def scenario():
        watch = freshness.IndexWatch(database)
        seen = [await watch.of("chip") for _ in range(1000)]
        assert seen[: freshness.FREE_LOOKS] == list(range(1, freshness.FREE_LOOKS + 1))
        assert seen[-1] <= freshness.FREE_LOOKS + 2

        async def crowd(down):
            database.down, database.now = down, database.now + 2 * freshness.MAX_AGE_SECONDS
            before = database.looks
            answers = await asyncio.gather(*(watch.of("chip") for _ in range(50)), return_exceptions=True)
            assert before < database.looks <= before + 2
            return answers

        assert min(await crowd(down=False)) > seen[-1]
        assert {str(error) for error in await crowd(down=True)} == {"refused"}
        await crowd(down=False)
        # These use up the looks that were earned back meanwhile.
        latest = max([await watch.of("chip") for _ in range(10)])
        assert await watch.of("chip") == latest
        watch.expire()
        assert await watch.of("chip") == latest + 1

    asyncio.run(scenario())
