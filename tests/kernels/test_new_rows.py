"""A remembered call at a row count that it has not had launches what the ordinary way would."""
# ruff: noqa: F811 (fixtures)

import random
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.operator_cases import all_cases
from tests.support.records import CHIP
from tests.support.snapshots import champion, own_dispatchers, running_service, serve  # noqa: F401
from tiletune import kernels, runtime
from tiletune.core.chips import find_chip
from tiletune.core.errors import InputError
from tiletune.core.integers import cdiv, next_power_of_two
from tiletune.kernels import calling, remembered
from tiletune.kernels.launch import Launch
from tiletune.kernels.operator import Operator, load_operator
from tiletune.kernels.tracing import Trace, pinned, value_of

CASES = {str(case): case for case in all_cases()}
FULLEST = {case.op: name for name, case in CASES.items()}


@pytest.fixture
def launched(monkeypatch, own_dispatchers):
    """Each launch's kernel, grid, options and arguments. None runs."""
    seen = []

    def run(launch, tensors, scalars):
        seen.append((launch.name, launch.grid, launch.options, described(launch.bind(tensors, scalars))))

    def forget():
        for clear in calling.on_new_default:
            clear()

    monkeypatch.setattr(Launch, "interpreted", False)
    monkeypatch.setattr(Launch, "run", run)
    forget()
    yield seen
    forget()


def described(values):
    return [(one.dtype, one.numel()) if isinstance(one, torch.Tensor) else one for one in values]


def planning():
    return mock.patch.object(calling, "served_plan", side_effect=calling.served_plan)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in FULLEST.values() else pytest.mark.slow) for name in CASES]
)
def test_each_operator_launches_its_own_plan(name, launched):
    case, operator, chip = CASES[name], load_operator(CASES[name].op), find_chip(CHIP)
    first, draw, shapes = case.workload(), random.Random(name), {}
    lengths = [*draw.sample(range(1, 90), 25), *draw.sample(range(700, 900), 15)]
    workloads = list(filter(None, (first.at_rows(length * first.row_multiple) for length in lengths)))
    for workload in workloads:
        inputs = {name: spec.empty("cpu").zero_() for name, spec in operator.inputs(workload).items()}
        plan = operator.plan(workload, operator.default(workload, chip), chip)
        tensors = {name: spec.empty("meta") for name, spec in plan.tensors.items()}
        launched.clear()
        with runtime.trace() as calls:
            results = case.call(workload, inputs)
        assert [call.workload for call in calls] == [workload]
        assert launched == [
            (one.name, one.grid, one.options, described(one.bind(tensors, plan.scalars)))
            for one in plan.launches
        ]
        shapes[workload] = inputs, {name: (one.shape, one.dtype) for name, one in results.items()}
    with mock.patch.object(remembered.Patterns, "find", return_value=None):
        for clear in calling.on_new_default:
            clear()
        for workload, (inputs, expected) in list(shapes.items())[-8:]:
            assert {
                name: (one.shape, one.dtype) for name, one in case.call(workload, inputs).items()
            } == expected


def norm(rows):
    return kernels.rms_norm(torch.empty(1, rows, 96).half(), torch.empty(96).half())


def test_each_row_count_gets_its_champion_and_few_are_planned(launched, serve, monkeypatch):
    monkeypatch.setattr(remembered, "MAX_CALLS", 50)
    ranges = {(128, 3): (100, 300), (256, 5): (150, 333), (700, 7): (650, 701)}
    champions = [champion((rows, 96), BT, min_rows=a, max_rows=b) for (rows, BT), (a, b) in ranges.items()]
    counts = random.Random(0).sample(range(1, 801), 800)
    for served in (champions, champions[1:]):
        dispatcher = serve(*served)
        with planning() as planned, runtime.trace() as calls:
            shapes = [norm(rows)[1].shape for rows in counts]
        assert shapes == [(1, rows, 1) for rows in counts] and planned.call_count < 100
        for rows, call in zip(counts, calls, strict=True):
            expected = dispatcher.explain("rms_norm", "fp16", (rows, 96))
            assert (call.workload, call.reason, call.champion) == (
                expected.workload,
                expected.reason,
                expected.champion,
            )


def test_every_call_is_counted_with_the_rows_of_its_bucket(launched):
    with running_service() as service:
        dispatcher = runtime.use(runtime.Dispatcher(CHIP, service.url, refresh_seconds=3600, wait=30))
        for rows in (500, 501, 502, 503, 400, 700, 700, 730):
            norm(rows)
        assert dispatcher.flush()
        posted = [(one["shape"][0], one["calls"], one["rows"]) for one in service.posts[0]["workloads"]]
        assert posted == [(512, 7, [400, 700]), (1024, 1, [730, 730])]
        runtime.reset()


def test_a_bad_call_near_a_pattern_is_still_refused(launched):
    def add(rows, other_rows):
        return kernels.add_rms_norm(torch.empty(rows, 96), torch.empty(other_rows, 96), torch.empty(96))

    for rows in range(500, 505):
        add(rows, rows)
    with mock.patch.object(Operator, "plan") as plan:
        add(505, 505)
    assert not plan.called
    with pytest.raises(InputError):
        add(506, 507)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_a_trace_gives_the_rules_own_result_or_none(traced_at, asked_at):
    def rule(rows):
        tile = min(24, next_power_of_two(cdiv(rows, 40)))
        lanes = len(range(rows // 900)) + bool(rows % 2)
        return [pinned(tile), max(lanes, min(cdiv(rows, tile), 40)), 1 if 1 - rows / 4000 < 0.5 else 3 * rows]

    trace = Trace(traced_at)
    result = rule(trace.length)
    at = trace.function(repr(result), {})
    assert at(traced_at) == rule(traced_at) == list(map(value_of, result))
    assert at(asked_at) in (None, rule(asked_at))
