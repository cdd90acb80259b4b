"""`tiletune jobs`: the queue, through a running server."""

import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from ..backends.registry import METHODS, NAMES, find_method
from ..core.catalogue import spec_of
from ..core.errors import HostError, InputError
from ..core.target import Toolchain
from ..core.workload import Workload
from ..tuner.budget import DEFAULT_TRIALS
from ..tuner.groups import spell_group, spell_shape
from . import options
from .client import Client, Url
from .output import JsonFlag, note, print_json, printable, stdout
from .tables import table

jobs = typer.Typer(name="jobs", help="Submit, list, follow and cancel tuning jobs.", no_args_is_help=True)

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 120
"""How long `follow` waits for a server that has stopped answering."""

Job = Mapping[str, Any]
JobIds = Annotated[list[int], typer.Argument(metavar="ID...", min=1, help="One job or more.")]
ChipFilter = Annotated[str | None, typer.Option("--chip", metavar="SOC", help="Only this chip's.")]
Limit = Annotated[int, typer.Option(metavar="N", help="At most this many.")]


def _version(tool: str) -> Any:
    return typer.Option(metavar="VERSION", help=f"Only a worker with this {tool} takes the job.")


@jobs.command()
@options.with_flag_groups
def submit(
    chip: Annotated[str, typer.Option("--chip", metavar="SOC", help="Such as Ascend910B3.")],
    named: options.SuiteFlags,
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(NAMES)}. Default: the chip's device."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"How msprof times: {' or '.join(METHODS)}. Default: the worker's."
        ),
    ] = None,
    cann: Annotated[str | None, _version("CANN")] = None,
    triton: Annotated[str | None, _version("Triton")] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="Distinct configs to measure.")] = DEFAULT_TRIALS,
    time_budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="For each job.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Search again, without the stored trials.")] = False,
    wait: Annotated[bool, typer.Option("--follow", help="Wait for the jobs, as `jobs follow` does.")] = False,
    url: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Queue a job for each workload or range. A duplicate of a waiting job joins it."""
    groups = named.groups(Workload.named)
    client = Client(url)
    needs = {"chip": chip, "backend": backend and backend.strip().lower(), "cann": cann, "triton": triton}
    needs["method"] = find_method(method).method if method else None
    budget = {"trials": trials, "time_budget": time_budget, "fresh": fresh}
    queued = []
    for group in groups:
        subject = group[0].to_json() | ({"shape": spell_shape(group)} if len(group) > 1 else {})
        queued.append(job := client.post("/v1/jobs", {**subject, **needs, **budget}))
        note(f"{'Joined' if job['submissions'] > 1 else 'Queued'} job {job['id']}: {spell_group(group)}")
    if not wait and (why := queued[0]["why_waiting"]):
        note(printable(why))
    for op in sorted({spec_of(job["op"]).own_queue or "" for job in queued} - {""}):
        note(f"This needs a worker that has loaded {op} with --plugin or TILETUNE_PLUGINS.")
    if wait:
        _follow(client, queued, as_json)
    elif as_json:
        print_json(queued)


@jobs.command("list")
def list_jobs(
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help="waiting, running, succeeded, failed or cancelled."),
    ] = None,
    chip: ChipFilter = None,
    limit: Limit = 50,
    url: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """List jobs, newest first."""
    page = Client(url).get("/v1/jobs", status=status and status.lower(), chip=chip, limit=limit)
    _show(page["items"], as_json)
    if page["total"] > limit:
        note(f"These are the newest {limit} of {page['total']}; --limit shows more.")


@jobs.command()
def follow(ids: JobIds, url: Url = None, as_json: JsonFlag = False) -> None:
    """Wait for jobs to end. Exit status 1 unless all succeed."""
    client = Client(url)
    _follow(client, [client.get(f"/v1/jobs/{job_id}") for job_id in ids], as_json)


@jobs.command()
def cancel(ids: JobIds, url: Url = None, as_json: JsonFlag = False) -> None:
    """Cancel jobs. Trials that are already stored are kept."""
    client = Client(url)
    cancelled, refusals = [], []
    for job_id in ids:
        try:
            cancelled.append(client.post(f"/v1/jobs/{job_id}/cancel"))
        except InputError as refusal:
            refusals.append(str(refusal))
    if cancelled or as_json:
        _show(cancelled, as_json)
    if refusals:
        raise InputError("; ".join(refusals))


@jobs.command()
def workers(chip: ChipFilter = None, limit: Limit = 200, url: Url = None, as_json: JsonFlag = False) -> None:
    """List the workers, and the state of their devices."""
    listed = Client(url).get("/v1/workers", chip=chip, limit=limit)["items"]
    if as_json:
        print_json(listed)
        return
    rows = table("Workers", "Id", "Host", "For", "State", "Detail", unwrapped=("Id", "State"))
    for one in listed:
        device = "" if one["device"] is None else f"\ndevice {one['device']}"
        environment = f"{one['chip']}\n{one['backend']}\n{Toolchain(**one['toolchain'])}"
        detail = f"job {one['job_id']}" if one["job_id"] else one["last_fault"] or ""
        rows.add_row(str(one["id"]), one["host"] + device, environment, one["state"], printable(detail))
    stdout().print(rows if listed else "No worker was heard from in the last day.")


def _follow(client: Client, followed: Sequence[Job], as_json: bool) -> None:
    ended = [_until_ended(client, job) for job in followed]
    _show(ended, as_json)
    if any(job["status"] != "succeeded" for job in ended):
        raise typer.Exit(1)


def _until_ended(client: Client, job: Job) -> Job:
    shown, answered_at, pause = None, time.monotonic(), 0.0
    while True:
        if (line := f"Job {job['id']} {job['status']}. {_detail(job)}".strip()) != shown:
            note(shown := line)
        if job["status"] not in ("waiting", "running"):
            return job
        time.sleep(pause)
        pause = POLL_SECONDS
        try:
            job, answered_at = client.get(f"/v1/jobs/{job['id']}"), time.monotonic()
        except HostError:
            if time.monotonic() - answered_at > PATIENCE_SECONDS:
                raise


def _show(listed: Sequence[Job], as_json: bool) -> None:
    if as_json:
        print_json(listed)
        return
    rows = table("Jobs", "Id", "Workload", "For", "Status", "Detail", unwrapped=("Id", "Status"))
    for job in listed:
        subject = job["workload"] or f"nightly run {job['nightly_id']}"
        rows.add_row(str(job["id"]), subject, "\n".join(_needs(job)), job["status"], _detail(job))
    stdout().print(rows if listed else "There are no such jobs.")


def _needs(job: Job) -> list[str]:
    """What a worker must have to take the job."""
    versions = (f"{tool} {version}" for tool, version in job["toolchain"].items())
    return [job["chip"], job["backend"], *versions]


def _detail(job: Job) -> str:
    result, progress = job["result"], job["progress"]
    if result and (items := result.get("row_counts")):
        failed = f", {len(result['failures'])} failed" if result["failures"] else ""
        configs = {str(item["config"]) for item in items}
        return f"row counts: {len(items)}, configs: {len(configs)} ({result['source']}){failed}"
    if result:
        default = result["default_time_us"]
        speedup = f", {default / result['time_us']:.2f}x vs default" if default else ""
        return f"{result['time_us']:.2f} us ({result['source']}){speedup}"
    if job["status"] == "running" and progress:
        return (
            f"{progress['stage']}: {progress.get('workload') or str(progress['measured']) + ' configs timed'}"
        )
    why = job["why_waiting"] or ""
    if job["error"] and job["status"] != "running":
        why += f" attempt {job['attempts']}: {job['error']}"
    return printable(why.lstrip())
