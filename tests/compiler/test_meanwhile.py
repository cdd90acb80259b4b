"""Compiles beside other work. The compiler is scripted, so that a test decides when each one ends."""

import threading

import pytest

from tests.compiler.test_screen import CHIP, NORM, default
from tiletune.compiler.compiled import Compiled
from tiletune.compiler.screen import Screen
from tiletune.core.deadline import OutOfTime
from tiletune.core.results import Rejection, Verdict
from tiletune.isolation import Child

CONFIGS = [default(NORM, BT=rows) for rows in range(1, 21)]
JOBS = [(NORM, config) for config in CONFIGS]


class ScriptedScreen(Screen):
    def __init__(self):
        super().__init__(CHIP)
        self._children = [Child(), Child()]
        self.tiles, self.rejection = [], None
        self.began, self.may_end = threading.Semaphore(0), threading.Event()

    def _compile_in(self, child, request, judges, deadline):
        self.began.release()
        assert self.may_end.wait(30)
        if deadline == 0:
            raise OutOfTime
        self.tiles.append(request.arguments["BT"])
        return Compiled(Verdict(self.rejection))


@pytest.fixture
def screen(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path))
    with ScriptedScreen() as screen:
        yield screen
    assert not [one for one in threading.enumerate() if one.name.startswith("ThreadPoolExecutor")]


def test_the_first_few_are_compiled_during_the_block_and_not_again(screen):
    with screen.meanwhile(JOBS, None, rounds=2):
        assert screen.began.acquire(timeout=30)
        screen.may_end.set()
    assert sorted(screen.tiles) == [1, 2, 3, 4]
    with screen.meanwhile(JOBS, None, rounds=1):
        pass
    assert all(verdict.fits for verdict in screen.screen(NORM, CONFIGS[:6]))
    assert sorted(screen.tiles) == [1, 2, 3, 4, 5, 6]


def test_a_failure_answers_once_and_is_then_tried_again(screen):
    screen.rejection = Rejection("compile_timeout", "slow")
    with screen.meanwhile(JOBS[:1], None):
        screen.may_end.set()
    screen.rejection = None
    assert [screen.screen(NORM, CONFIGS[:1])[0].fits for _ in range(2)] == [False, True]


def test_the_end_of_a_budget_does_not_undo_what_the_block_did(screen):
    with screen.meanwhile(JOBS, 0):
        screen.may_end.set()
    assert screen.tiles == []


def test_an_interrupt_stops_the_compilers_and_starts_no_more(screen, monkeypatch):
    monkeypatch.setattr(Child, "interrupt", lambda _: screen.may_end.set())
    with pytest.raises(KeyboardInterrupt), screen.meanwhile(JOBS, None):
        assert screen.began.acquire(timeout=30) and screen.began.acquire(timeout=30)
        raise KeyboardInterrupt
    assert sorted(screen.tiles) == [1, 2]


def test_an_error_in_the_block_waits_only_for_the_compiles_under_way(screen):
    with pytest.raises(OSError, match="the parser"), screen.meanwhile(JOBS, None):
        assert screen.began.acquire(timeout=30) and screen.began.acquire(timeout=30)
        threading.Timer(0.5, screen.may_end.set).start()
        raise OSError("the parser")
    assert sorted(screen.tiles) == [1, 2]
