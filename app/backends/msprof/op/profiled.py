"""The program that msprof runs. It makes the job's calls and nothing else, and journals each launch."""

import sys
from pathlib import Path

from ....core.config import Config
from ....core.errors import CompileError
from ...worker import attach
from .journal import Job, record


def main(folder: Path) -> None:
    try:
        attach(Job.load_device(folder))
        _make_calls(Job.load(folder), folder)
    except Exception as error:
        # After a device fault every later call would fail too, so the rest is left to a new process.
        record(folder, "fail", detail=f"{type(error).__name__}: {str(error)[-1000:]}")
        raise
    record(folder, "done")


def _make_calls(job: Job, folder: Path) -> None:
    from ... import on_device

    site = on_device.Site(job.workload, job.chip, job.device)
    on_device.at(site).load_inputs()
    vendor = None

    def make(call: int, config: Config) -> None:
        def announce(kernel: str, grid: int, binary: str) -> None:
            job.device.api.synchronize()
            record(folder, "launch", call=call, kernel=kernel, grid=grid, binary=binary)

        prepared = on_device.at(site).prepare(config)
        prepared.run_announcing(announce)
        job.device.api.synchronize()
        prepared.restore()

    for call, subject in enumerate(job.calls):
        record(folder, "begin", call=call)
        if isinstance(subject, Config):
            try:
                make(call, subject)
            except CompileError as error:
                record(folder, "reject", call=call, cause="compile_error", detail=str(error))
                continue
        elif vendor:
            vendor()
            job.device.api.synchronize()
        elif vendor := on_device.at(site).vendor_call():  # Which makes the first call.
            job.device.api.synchronize()
        else:
            record(folder, "absent", call=call)
            continue
        record(folder, "end", call=call)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
