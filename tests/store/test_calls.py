"""Which description of a workload's call stands."""

from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.core.calls import as_posted
from tiletune.core.usage import Post, Usage
from tiletune.core.workload import Workload
from tiletune.store.demand import counts

MINE = Workload.named("mine", "fp16", (8, 64))


def post(store, name, **members):
    store.demand.add_posts([Post(CHIP, [Usage(MINE, 1)], calls={MINE: {"name": name, **members}})])


def known(store):
    return [(one.call["name"], one.is_checked) for one in store.calls.of_width("mine", 64)]


def test_a_post_is_marked_whatever_it_says_and_gives_way_to_the_next(store):
    post(store, "bad", posted=False)
    assert store.calls.of_width("mine", 64)[0].call["posted"] is True
    post(store, "good")
    assert known(store) == [("good", False), ("bad", False)]


def test_a_recorded_call_outlasts_posts_and_the_loss_of_its_demand(store, monkeypatch):
    post(store, "early")
    store.calls.keep({MINE: {"name": "recorded"}})
    post(store, "late")
    monkeypatch.setattr(counts, "MAX_WORKLOADS", 1)
    store.demand.add(CHIP, [Usage(make_workload(), 10**6)])
    assert [one.workload for one in store.demand.page(CHIP).items] == [make_workload()]
    assert known(store) == [("recorded", True), ("late", False)]


def test_a_promotion_checks_the_description_that_was_tuned_and_not_the_latest(store):
    post(store, "first")
    post(store, "tuned")
    store.calls.keep({MINE: as_posted({"name": "tuned"})})
    post(store, "meanwhile")
    assert known(store)[0] == ("meanwhile", False)
    store_champion(store, make_champion(MINE))
    post(store, "later")
    assert known(store) == [("tuned", True), ("later", False)]
    assert store.calls.of_width("mine", 64)[0].call["posted"] is True
