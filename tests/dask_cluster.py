"""A real Dask scheduler and two worker processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager


class Cluster:
    def __init__(self, folder):
        from distributed import Client

        self._processes = []
        found = folder / "scheduler.json"
        common = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            found,
        ]
        self._start("dask_scheduler", *common, "--port", "0")
        for name in ("first", "second"):
            self._start(
                "dask_worker", *common, "--no-nanny", "--nthreads", "1", "--name", name, "--local-directory", folder
            )
        self._client = Client(scheduler_file=str(found), set_as_default=False, timeout=120)
        self._client.wait_for_workers(2, timeout=120)
        self.address = json.loads(found.read_text(encoding="utf-8"))["address"]

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *map(str, arguments)]
        self._processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    @contextmanager
    def losing_a_worker(self):
        """One worker freezes, and is killed once it has been given work, which it therefore never finishes."""
        workers = self._client.scheduler_info()["workers"]
        address = next(address for address, worker in workers.items() if worker["name"] == "second")
        victim, over = self._processes[-1], threading.Event()

        def kill_when_busy():
            while not over.is_set():
                if self._client.processing().get(address):
                    victim.kill()
                    return
                time.sleep(0.05)

        os.kill(victim.pid, signal.SIGSTOP)
        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        try:
            yield
        finally:
            over.set()
            killer.join()
        assert victim.wait(10) == -signal.SIGKILL

    def close(self):
        self._client.close()
        for process in self._processes:
            process.kill()
            process.wait()
