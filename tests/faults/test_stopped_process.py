"""A process that is stopped inside a transaction holds no one up for long, and goes on when it resumes."""

import multiprocessing
import os
import signal

import pytest
from sqlalchemy import Engine, event

from tests.support.records import CHIP, begin_run, make_champion, make_trial, make_workload, store_champion
from tiletune.settings import Settings
from tiletune.store import open_store

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize("moment", ["statement", "commit"])
def test_a_promotion_waits_out_a_stopped_one_which_then_recovers(postgres_url, moment):
    settings = Settings(database_url=postgres_url, database_lock_seconds=3)
    stopped, other = make_champion(BT=2), make_champion(make_workload(shape=(8, 8)), BT=8)

    def work():
        store = open_store(settings=settings)
        run_id = begin_run(store)
        store.runs.add_trials(run_id, [make_trial()])
        stops = [signal.SIGSTOP]

        def stop(_connection, _cursor=None, statement="INSERT INTO champion_events", *_):
            if statement.startswith("INSERT INTO champion_events") and stops:
                os.kill(os.getpid(), stops.pop())

        event.listen(Engine, "commit" if moment == "commit" else "before_cursor_execute", stop)
        assert store.champions.promote(run_id, stopped) == stopped

    with open_store(postgres_url) as store:
        store.close()  # A forked child must not share a connection.
        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        try:
            assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
            store_champion(store, other)
            assert store.champions.best(stopped.workload, CHIP) is None
            os.kill(child.pid, signal.SIGCONT)
            child.join(60)
        finally:
            child.kill()
        assert child.exitcode == 0
        found = store.champions.best(stopped.workload, CHIP)
        assert (found.champion, store.history.page(found.id).total) == (stopped, 1)
