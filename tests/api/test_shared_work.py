import asyncio

from tiletune.api.shared_work import SharedWork


def test_a_crowd_shares_one_result_or_error_and_one_who_leaves_cancels_nothing():
    async def scenario():
        shared, runs = SharedWork(), []

        async def work():
            runs.append(None)
            await asyncio.sleep(0.01)
            if len(runs) == 2:
                raise OSError("down")
            return len(runs)

        async def crowd():
            first, *others = [asyncio.create_task(shared.join(work)) for _ in range(4)]
            await asyncio.sleep(0)
            first.cancel()
            return [str(one) for one in await asyncio.gather(*others, return_exceptions=True)]

        return [await crowd() for _ in range(3)]

    assert asyncio.run(scenario()) == [["1"] * 3, ["down"] * 3, ["3"] * 3]
