"""A real dask scheduler with workers in processes of their own, all on 127.0.0.1 and with no dashboard."""

import logging
import subprocess
import sys
import time

import psutil
from distributed import Client, LocalCluster

HERE = "127.0.0.1"


class Loopback:
    def __init__(self, folder, **options):
        self.folder, self.processes = folder, {}
        unseen = {"dashboard": False, "dashboard_address": f"{HERE}:0"}
        self.cluster = LocalCluster(
            n_workers=0, host=HERE, scheduler_port=0, scheduler_kwargs=unseen, silence_logs=logging.CRITICAL, **options
        )
        self.address = self.cluster.scheduler_address
        self.client = Client(self.cluster, set_as_default=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()
        self.client.close()
        self.cluster.close()

    def launch(self, name, threads=1, env=None):
        options = f"--host {HERE} --no-dashboard --dashboard-address {HERE}:0 --no-nanny --memory-limit 0"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, *options.split()]
        command += ["--name", name, "--nthreads", str(threads), "--local-directory", str(self.folder / name)]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log, env=env)

    def worker(self, name):
        """Its address, once it has joined."""
        return until(lambda: next((own.address for own in self.workers() if own.name == name), None))

    def workers(self):
        return list(self.cluster.scheduler.workers.values())

    def children(self):
        """How many processes the workers have started and not ended."""
        alive = (process for process in self.processes.values() if process.poll() is None)
        return sum(len(psutil.Process(process.pid).children(recursive=True)) for process in alive)

    def require_clean(self):
        until(lambda: not self.cluster.scheduler.tasks and not self.children())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
