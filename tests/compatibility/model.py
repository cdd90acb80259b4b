"""A model's dealings with the service, as a program that runs under every release. It prints what it saw."""

import json
import sys

import tiletune
from tiletune.runtime import Dispatcher, Workload

with Dispatcher(sys.argv[1], wait=60) as dispatcher:
    exact = dispatcher.explain("rms_norm", "fp16", (64, 256))
    nearest = dispatcher.lookup("rms_norm", "fp16", (60, 256))
    for _ in range(3):
        dispatcher.lookup("rms_norm", "fp16", (2048, 256))
    refreshed = dispatcher.refresh(60)
    choice = dispatcher.choose(Workload.create("rms_norm", "fp16", (64, 256)))
    dispatcher.reject(choice, RuntimeError("the model's compiler refused it"))
    seen = {
        "package": tiletune.__file__,
        "match": exact.match,
        "source": exact.source,
        "times": [exact.champion.time_us, exact.champion.vendor_time_us],
        "configs": [dict(config) for config in (exact.config, nearest)],
        "refreshed": refreshed,
        "flushed": dispatcher.flush(60),
        "problems": dispatcher.problems,
    }
print(json.dumps(seen))
