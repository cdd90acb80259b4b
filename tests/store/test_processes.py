import multiprocessing
import os
import signal

import pytest

from tests.support.records import begin_run, make_champion, make_trial
from tiletune.store import open_store

# Forking spares each child a second of imports; the children open their own connections.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
WORKERS, BATCHES = 4, 10


def _exit_codes(work, count):
    children = [FORK.Process(target=work, args=(number,), daemon=True) for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(90)
        child.kill()
    return [child.exitcode for child in children]


def test_processes_that_start_together_migrate_write_and_promote(database_url):
    together = FORK.Barrier(WORKERS, timeout=60)

    def work(number):
        together.wait()
        with open_store() as store:
            run_id = begin_run(store)
            for _ in range(BATCHES):
                store.runs.add_trials(run_id, [make_trial(), make_trial()])
            together.wait()
            store.champions.promote(run_id, make_champion(BT=number + 1, time_us=10 + number))

    assert _exit_codes(work, WORKERS) == [0] * WORKERS
    with open_store() as store:
        (stored,) = store.champions.page().items
        best = stored.champion
        assert best == make_champion(BT=1, time_us=10) == store.history.page(stored.id).items[0].champion
        assert (
            len(store.runs.search_trials(best.workload, best.target, best.source, best.method))
            == WORKERS * BATCHES * 2
        )


def test_a_killed_process_leaves_its_trials_and_an_interrupted_run(database_url):
    def work(_):
        store = open_store()
        store.runs.add_trials(begin_run(store), [make_trial()])
        with store.database.writing() as connection:
            connection.exec_driver_sql("DELETE FROM trials")
            os.kill(os.getpid(), signal.SIGKILL)

    assert _exit_codes(work, 1) == [-signal.SIGKILL]
    with open_store() as store:
        (run,) = store.runs.page().items
        assert run.status == "interrupted"
        assert store.runs.search_trials(run.workload, run.target, run.source, run.method) == [make_trial()]
