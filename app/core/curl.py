"""The `curl` line that asks a server for a champion."""

import shlex
from urllib.parse import urlencode

from .results import Champion, is_estimate
from .values import spell


def curl_line(champion: Champion, url: str, *, with_token: bool, with_target: bool = False) -> str:
    """`with_target` tells it from the workload's champions on other toolchains."""
    workload, target = champion.workload, champion.target
    versions = {
        "triton": target.toolchain.triton,
        "cann": target.toolchain.cann,
        "compiler": target.toolchain.compiler,
        "kernel_hash": target.kernel_hash,
    }
    query = {
        "op": workload.op,
        "chip": target.chip,
        "dtype": workload.dtype,
        "shape": f"{workload.rows}x{workload.width}",
        "attr": [spell([attribute]) for attribute in workload.attrs],
        **(versions if with_target else {}),
        "allow_estimates": "true" if is_estimate(champion.source) else None,
    }
    named = urlencode({name: value for name, value in query.items() if value}, doseq=True, safe="=")
    return curl_of(url, f"/v1/configs/best?{named}", with_token=with_token)


def curl_of(url: str, path: str, *, with_token: bool) -> str:
    header = '-H "Authorization: Bearer $TILETUNE_CLIENT_TOKEN" ' if with_token else ""
    return f"curl {header}" + shlex.quote(url.rstrip("/") + path)
