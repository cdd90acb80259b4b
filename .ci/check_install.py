"""Install tiletune into a clean environment outside the checkout, and use it as its README says.

    python .ci/check_install.py [--source wheel|git] [--python PYTHON] [--offline]

Without --offline it checks the service alone, with no torch. With it, it goes on to tune, serve and dispatch,
and to tune again beside the packages that triton-ascend 3.2.1 pins.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
CHIP = "Ascend910_9382"
TUNE = ("tune", "rms_norm", "--shape", "64x256", "--trials", "3", "--backend", "offline", "--json")
TRITON_PINS = ("attrs==24.2.0", "numpy==1.26.4", "scipy==1.13.1")
MODEL = """
import json, os, torch
from tiletune import kernels, runtime
runtime.warmup()
x = torch.randn(64, 256).half()
y, _ = kernels.rms_norm(x, torch.ones(256).half())
torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [256], eps=1e-6), rtol=2e-3, atol=2e-3)
dispatcher = runtime.dispatcher_for(os.environ["TILETUNE_CHIP"])
print(json.dumps(dict(dispatcher.lookup("rms_norm", "fp16", (64, 256)))))
"""


def run(*command: str | Path, status: int = 0, **variables: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}, not {status}:\n{done.stdout}\n{done.stderr}")
    return done.stdout if status == 0 else done.stderr


def fetch(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
        return str(reply.read().decode())


@contextlib.contextmanager
def served() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    server = subprocess.Popen(["env/bin/tiletune", "serve", "--port", str(port)], stderr=subprocess.DEVNULL)
    try:
        for _ in range(300):
            with contextlib.suppress(OSError):
                fetch(f"{url}/healthz")
                break
            time.sleep(0.2)
        yield url
    finally:
        server.terminate()
        server.wait()


def location(source: str) -> str:
    if source == "git":
        return f"git+{CHECKOUT.as_uri()}"
    # From a copy, so that no earlier build's files can stand in for one that the wheel would lack.
    run("git", "-C", CHECKOUT, "checkout-index", "--all", f"--prefix={Path.cwd()}/source/")
    run("env/bin/pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
    return next(Path("dist").resolve().glob("*.whl")).as_uri()


def check_service() -> None:
    assert "torch" not in run("env/bin/pip", "list")
    assert len(json.loads(run("env/bin/tiletune", "ops", "--json"))) >= 19
    assert "offline" in run("env/bin/tiletune", *TUNE, status=1)
    run("env/bin/tiletune", "migrate")
    with served() as url:
        page = fetch(url)
        assert "tiletune tune" in page
        for asset in re.findall(r'(?:src|href)="(/[^"]+\.(?:css|js|svg)[^"]*)"', page):
            assert fetch(url + asset)


def check_tuning() -> None:
    if "\ntriton " in run("env/bin/pip", "list"):
        run("env/bin/pip", "uninstall", "--yes", "triton", "triton-ascend")
        run("env/bin/pip", "install", "--constraint", CHECKOUT / "constraints.txt", "triton-ascend")
    (result,) = json.loads(run("env/bin/tiletune", *TUNE))
    with served() as url:
        best = fetch(
            f"{url}/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=64x256&allow_estimates=true"
        )
        settings = {"TILETUNE_URL": url, "TILETUNE_CHIP": CHIP, "TILETUNE_ALLOW_ESTIMATES": "1"}
        dispatched = run("env/bin/python", "-c", MODEL, status=0, TRITON_INTERPRET="1", **settings)
    assert json.loads(best)["config"] == json.loads(dispatched) == result["config"]


def check_beside_pins(origin: str) -> None:
    """What a CANN 9 host holds must stay, and it is older than what the tests run on."""
    run("env/bin/pip", "install", "--no-compile", *TRITON_PINS)
    run("env/bin/pip", "install", "--no-compile", f"tiletune[ascend,postgres] @ {origin}")
    assert set(TRITON_PINS) <= set(run("env/bin/pip", "freeze").split())
    (result,) = json.loads(run("env/bin/tiletune", *TUNE, "--trials", "8", "--dtype", "bf16"))
    assert result["counts"]["measured"] > 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", choices=("wheel", "git"), default="wheel")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--offline", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tiletune-install-") as folder, contextlib.chdir(folder):
        for name in [name for name in os.environ if name.startswith("TILETUNE_")]:
            del os.environ[name]
        os.environ["TILETUNE_CACHE_DIR"] = f"{folder}/cache"
        run(arguments.python, "-m", "venv", "env")
        origin = location(arguments.source)
        run("env/bin/pip", "install", "--no-compile", "--no-deps", f"tiletune @ {origin}")
        refusal = run("env/bin/tiletune", "doctor", status=1)
        assert "Traceback" not in refusal
        # The command that it prints must be all that the service needs.
        run("env/bin/pip", "install", "--no-compile", *shlex.split(refusal.partition("pip install ")[2]))
        check_service()
        print(f"The service works from the {arguments.source}, with no extra.", flush=True)
        if arguments.offline:
            run("env/bin/pip", "install", "--no-compile", f"tiletune[offline] @ {origin}")
            check_tuning()
            print("With the offline extra it tunes, serves and dispatches.", flush=True)
            check_beside_pins(origin)
            print("It leaves the pins of triton-ascend 3.2.1 alone, and tunes with them.")


if __name__ == "__main__":
    main()
