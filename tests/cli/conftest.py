import json
import sys
from dataclasses import dataclass

import pytest

from tiletune.cli.main import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def tiletune(capsys, monkeypatch):
    """Runs the program in this process, on a terminal 80 columns wide."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def use_backend(monkeypatch):
    def use(backend):
        monkeypatch.setattr("tiletune.backends.selection.open_backend", lambda *_: backend)
        return backend

    return use
