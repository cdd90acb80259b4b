"""No container engine is used: Compose reads the file, and its commands run as plain processes."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.postgres import free_port
from tiletune.settings import Settings

ROOT = Path(__file__).resolve().parents[2]
SECRETS = {
    "POSTGRES_PASSWORD": "p@ss/w:rd",
    "TILETUNE_ADMIN_TOKEN": "admin-secret",
    "TILETUNE_CLIENT_TOKEN": "client-secret",
}


@pytest.fixture(scope="module")
def compose():
    """Runs `config`, which needs no engine, with `.env.example` and these variables."""
    for program in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(program[0])
            and subprocess.run([*program, "version", "--short"], capture_output=True).returncode == 0
        ):
            break
    else:
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up("needs Docker Compose, as `docker compose` or `docker-compose`")

    def config(**variables):
        command = [
            *program,
            "--env-file",
            ".env.example",
            "--profile",
            "ascend",
            "--profile",
            "ascend-950",
            "--profile",
            "offline",
            "config",
        ]
        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | variables
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return config


def _services(done):
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(compose, missing):
    done = compose(**{name: value for name, value in SECRETS.items() if name != missing})
    assert (done.returncode != 0, f"set {missing} in .env" in done.stderr) == (True, True)


def test_the_services_are_complete_and_closed_by_default(compose):
    services = _services(compose(**SECRETS, NPU="3"))
    assert {name for name, one in services.items() if "profiles" not in one} == {"postgres", "migrate", "api"}
    assert {name for name, one in services.items() if "healthcheck" not in one} == {"migrate"}
    assert {name for name, one in services.items() if "admin-secret" in str(one)} == {"api"}
    assert all("127.0.0.1" in str(port) for one in services.values() for port in one.get("ports", ()))
    for name, own in {"worker": {"devmm_svm"}, "worker-950": {"ummu", "uburma"}}.items():
        devices = set(re.findall(r"/dev/(\w+)", str(services[name]["devices"])))
        assert devices == {"davinci3", "davinci_manager", "hisi_hdc", *own}
    differing = {key for key, value in services["worker"].items() if services["worker-950"][key] != value}
    assert differing == {"profiles", "devices", "volumes"}

    known = {f"TILETUNE_{name.upper()}" for name in Settings.model_fields}
    for service in services.values():
        assert {name for name in service["environment"] if name.startswith("TILETUNE_")} <= known
        if build := service.get("build"):
            recipe = (ROOT / build["dockerfile"]).read_text()
            assert "target" not in build or f" AS {build['target']}\n" in recipe
            assert all(f"ARG {name}\n" in recipe for name in build.get("args", {}))


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`TILETUNE_{name.upper()}`" not in manual] == []


class Deployment(ExitStack):
    """The file's services as processes. Only their addresses are changed, to free ports on loopback."""

    def __init__(self, services, database_url, folder):
        super().__init__()
        self._services, self._folder, self.port = services, folder, free_port()
        self._addresses = {
            "postgresql://tiletune@postgres:5432/tiletune": database_url,
            "0.0.0.0": "127.0.0.1",
            "8000": str(self.port),
        }

    def start(self, name, command=None, suffix=".log", **more):
        service = self._services[name]
        program, *arguments = map(self._local, command or service["command"])
        env = os.environ | {key: self._local(value) for key, value in service["environment"].items()} | more
        log = self.enter_context((self._folder / f"{name}{suffix}").open("a"))
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            env=env,
            stdout=log,
            stderr=log,
            cwd=self._folder,
        )
        self.callback(process.wait, 60)
        self.callback(process.terminate)
        return process

    def is_healthy(self, name):
        form, *command = self._services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self.start(name, command, ".health").wait(60) == 0

    def until(self, condition):
        give_up = time.monotonic() + 240
        while not (value := condition()):
            assert time.monotonic() < give_up, self.logs()
            time.sleep(0.25)
        return value

    def logs(self):
        return "\n".join(path.read_text() for path in self._folder.glob("*.log"))

    def _local(self, text):
        return re.sub(
            "|".join(map(re.escape, self._addresses)), lambda found: self._addresses[found[0]], text
        )


def test_the_files_own_commands_take_a_job_to_a_served_config(compose, postgres, postgres_url, tmp_path):
    services = _services(compose(**SECRETS, TILETUNE_NIGHTLY_CRON="0 0 29 2 *"))
    _, program, *arguments = services["postgres"]["healthcheck"]["test"]
    arguments[arguments.index("5432")] = str(postgres.port)
    subprocess.run([postgres.binaries / program, *arguments], check=True)

    with Deployment(services, postgres_url, tmp_path) as deployment:
        assert deployment.start("migrate").wait(120) == 0, deployment.logs()
        assert not deployment.is_healthy("api")
        processes = [deployment.start(name) for name in ("api", "offline-worker")]
        deployment.until(lambda: deployment.is_healthy("api"))

        job = [
            "rms_norm",
            "--shape",
            "64x128",
            "--chip",
            "Ascend910_9382",
            "--backend",
            "offline",
            "--trials",
            "1",
        ]
        url = f"http://127.0.0.1:{deployment.port}"
        submit = deployment.start("api", ["tiletune", "jobs", "submit", *job, "--follow"], TILETUNE_URL=url)
        assert submit.wait(240) == 0, deployment.logs()
        assert deployment.is_healthy("offline-worker")

        query = "op=rms_norm&chip=Ascend910_9382&dtype=fp16&shape=64x128&allow_estimates=true"
        best = f"{url}/v1/configs/best?{query}"
        assert httpx.get(best, trust_env=False).status_code == 401
        reply = httpx.get(best, headers={"Authorization": "Bearer client-secret"}, trust_env=False)
        assert (reply.json()["source"], reply.json()["match"]) == ("estimate", "exact")
    assert all(process.returncode in (0, 143) for process in processes), deployment.logs()
    assert not any(word in deployment.logs() for word in (*SECRETS.values(), "Traceback"))


def test_every_script_that_an_image_names_is_sent_to_its_build():
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    files = (ROOT / "docker").glob("*.Dockerfile")
    named = {ROOT / name for file in files for name in re.findall(r"docker/[\w-]+\.sh", file.read_text())}
    assert len(named) == 2
    assert named <= {path for pattern in admitted for path in ROOT.glob(pattern)}
