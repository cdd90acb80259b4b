from tests.support.records import (
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.store.runs.neighbours import MAX_NEIGHBOURS, MAX_TRIALS

WORKLOAD, TARGET = make_workload(shape=(64, 1024)), make_target()


def nearest(store):
    return store.neighbours.nearest(WORKLOAD, TARGET, "msprof")


def test_the_nearest_come_first_and_few_come_at_all(store):
    near = [
        make_champion(target=make_target(cann="8.0.0")),
        make_champion(make_workload(shape=(128, 1024))),
        make_champion(target=make_target(chip="Ascend910B3")),
        make_champion(make_workload(shape=(64, 2048))),
        make_champion(source="estimate"),
    ]
    for champion in reversed(near):
        store_champion(store, champion)
    found = [(one.workload, one.target, one.source) for one in nearest(store)]
    assert found == [(one.workload, one.target, one.source) for one in near[:MAX_NEIGHBOURS]]


def test_itself_and_strangers_are_no_neighbours(store):
    for champion in (
        make_champion(),
        make_champion(make_workload("softmax")),
        make_champion(make_workload(shape=(64, 1 << 20))),
        make_champion(target=make_target(chip="NVIDIA_H100"), source="cuda"),
    ):
        store_champion(store, champion, [make_trial()])
    assert nearest(store) == []


def test_a_neighbour_brings_its_latest_times_and_its_overflows(store):
    champion = make_champion(make_workload(shape=(128, 1024)))
    store_champion(store, champion, [make_trial(1, 9.0), make_trial(2, 8.0), make_rejected_trial(64)])
    later = [make_trial(1, 7.0), make_trial(2, 1.0, phase="race"), make_rejected_trial(3, cause="crash")]
    store_champion(store, champion, later)
    [neighbour] = nearest(store)
    assert neighbour.times_us == {make_config(1): 7.0, make_config(2): 8.0, make_config(64): None}
    store_champion(store, champion, [make_trial(rows) for rows in range(1, 2 * MAX_TRIALS)])
    assert len(nearest(store)[0].times_us) == MAX_TRIALS
