"""Starts `python -m MODULE` by forking a process that has torch loaded, which saves two seconds a run."""

import importlib
import os
import runpy
import sys
import traceback
from multiprocessing.connection import Client, Listener
from pathlib import Path


def run(address, command, environment):
    """Run the command in the caller's process group, on its standard output. Returns the wait status."""
    with Client(address) as connection:
        connection.send((command, environment, os.getpgrp(), Path("/proc/self/fd/1").readlink()))
        return connection.recv()


def _become(command, environment, group, log):
    os.setpgid(0, group)
    os.environ.clear()
    os.environ.update({**environment, "TRITON_INTERPRET": "1"})
    # A new process would read its own TILETUNE_PLUGINS.
    sys.modules["tiletune.core.catalogue"]._load_installed_plugins.cache_clear()
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    module, *sys.argv[1:] = command[command.index("-m") + 1 :]
    try:
        runpy.run_module(module, run_name="__main__")
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _serve(address):
    with Listener(address) as listener:
        importlib.import_module("torch_npu")
        importlib.import_module("tiletune.backends.msprof.op.backend")
        for op in ("rms_norm", "two_step"):
            importlib.import_module("tiletune.kernels.operator").load_operator(op)
        while True:
            with listener.accept() as connection:
                request = connection.recv()
                if (child := os.fork()) == 0:
                    _become(*request)
                status = os.waitpid(child, 0)[1]
                try:
                    connection.send(status)
                except BrokenPipeError:
                    continue  # msprof was killed with its application.


if __name__ == "__main__":
    _serve(sys.argv[1])
