import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import StatementError

from tests.support.records import (
    begin_run,
    make_champion,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.errors import InputError
from tiletune.core.results import Measurement, SpaceCounts
from tiletune.store.db.columns import now
from tiletune.store.db.queries import Filter, Window
from tiletune.store.db.tables import runs
from tiletune.store.runs.runs import SILENCE_LIMIT

SUBJECT = (make_workload(), make_target(), "msprof")


def test_a_run_keeps_its_versions_counts_and_ending(store):
    assert store.runs.last_status(*SUBJECT) is None
    run_id = store.runs.begin(*SUBJECT, {"torch": "2.13.0"}, 30, "op")
    assert store.runs.last_status(*SUBJECT) == "running"
    store.runs.add_trials(run_id, [make_trial(), make_rejected_trial()])
    store.runs.end(run_id, "failed", SpaceCounts(9, 3, 1, 0, 1), "the device is gone")

    run = store.runs.get(run_id)
    assert (run.workload, run.target, run.source) == SUBJECT
    assert (run.versions, run.budget, run.trial_count) == ({"torch": "2.13.0"}, 30, 2)
    assert (run.status, run.counts, run.error) == ("failed", SpaceCounts(9, 3, 1, 0, 1), "the device is gone")
    assert now() - timedelta(minutes=5) < run.started_at <= run.ended_at <= now()
    assert run.started_at.utcoffset() == timedelta(0)


def test_a_resumed_run_gets_the_search_trials_of_exactly_its_subject(store):
    first, second = [make_trial(1), make_rejected_trial()], [make_trial(2)]
    store_champion(store, trials=[*first, make_trial(1, phase="race")])
    for other in (
        make_champion(make_workload(shape=(65, 1024))),
        make_champion(make_workload(param_dtype="fp32")),
        make_champion(target=make_target(cann=None)),
        make_champion(target=make_target(compiler="ascendnpu-ir 1.2.0")),
        make_champion(target=make_target(kernel_hash="other")),
        make_champion(source="estimate"),
    ):
        store_champion(store, other, [make_trial(8)])
    store.runs.add_trials(begin_run(store), second)
    assert store.runs.search_trials(*SUBJECT, "op") == first + second


def test_a_batch_is_stored_whole_or_not_at_all(store):
    run_id = begin_run(store)
    unstorable = replace(make_trial(), measurement=Measurement((float("nan"),)))
    with pytest.raises((StatementError, ValueError), match="not JSON compliant"):
        store.runs.add_trials(run_id, [make_trial(), unstorable])
    assert (store.runs.get(run_id).trial_count, store.trials.page(run_id).total) == (0, 0)
    with pytest.raises(InputError, match="no run 99"):
        store.runs.add_trials(99, [make_trial()])


def test_a_tools_binary_output_is_stored_as_text(store):
    run_id = begin_run(store)
    store.runs.add_trials(run_id, [make_rejected_trial(detail="a\0b\udcff'; --")])
    store.runs.end(run_id, "failed", SpaceCounts(), "\0")
    assert store.runs.search_trials(*SUBJECT, "op") == [make_rejected_trial(detail="a\ufffdb\ufffd'; --")]
    assert store.runs.get(run_id).error == "\ufffd"


def _set(store, run_id, **values):
    with store.database.writing() as connection:
        connection.execute(update(runs).where(runs.c.id == run_id).values(**values))


def test_a_run_whose_process_has_gone_is_interrupted_at_once(store):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as gone:
        pass
    here, elsewhere = begin_run(store), begin_run(store)
    _set(store, here, pid=gone.pid)
    _set(store, elsewhere, pid=gone.pid, host="another host")
    assert [run.id for run in store.runs.page(status="interrupted").items] == [here]
    assert [run.id for run in store.runs.page(status="running").items] == [elsewhere]

    begin_run(store)
    with store.database.reading() as connection:
        assert connection.scalar(select(runs.c.status).where(runs.c.id == here)) == "interrupted"


def test_a_silent_run_is_interrupted_until_it_speaks_again(store):
    run_id = begin_run(store)
    _set(store, run_id, host="another host", alive_at=now() - SILENCE_LIMIT * 1.1)
    assert store.runs.last_status(*SUBJECT) == "interrupted"
    begin_run(store)
    store.runs.add_trials(run_id, [])
    assert store.runs.get(run_id).status == "running"


def test_runs_and_trials_are_paged_and_filtered(store):
    trials = [make_trial(1), make_rejected_trial(), make_rejected_trial(2, "crash"), make_trial(phase="race")]
    ids = [
        store_champion(store, make_champion(make_workload(op)), trials) for op in ("softmax", "rms_norm") * 2
    ]
    page = store.runs.page(Filter(op="softmax"), Window(1, 1))
    assert ([run.id for run in page.items], page.total) == ([ids[0]], 2)

    def listed(**filters):
        return [stored.trial for stored in store.trials.page(ids[1], **filters).items]

    assert listed() == trials
    assert listed(window=Window(2, 1)) == listed(rejected=True) == trials[1:3]
    assert listed(cause="crash") == [trials[2]]
    assert listed(phase="search", rejected=False) == [trials[0]]
