"""Workers, and a server for each GPU, as child processes."""

import os

import loky
import psutil

from toolkit.batch.builder import Builder
from toolkit.batch.child_process import ChildProcess
from toolkit.batch.local_server import LocalServer
from toolkit.batch.store import Store
from toolkit.batch.worker import PoolSettings, Worker, get_worker_environment

WORKER_GIGABYTES = 1.5


class LocalPool:
    """As many workers as the cores, the free memory and any GPUs allow."""

    def __init__(self, builder: Builder, store: Store, settings: PoolSettings, gpu_count: int) -> None:
        core_count = loky.cpu_count()  # respects affinity and a container's quota
        capacity = min(core_count, int(psutil.virtual_memory().available / 1e9 / WORKER_GIGABYTES))
        if gpu_count:
            capacity = max(min(capacity, gpu_count * settings.workers_per_gpu), gpu_count)
        self.size = min(settings.worker_count or max(capacity, 1), settings.job_count)
        self._builder = builder
        self._store = store
        self._environment = get_worker_environment(settings.thread_count or max(core_count // self.size, 1))
        visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible_gpus.split(",") if visible_gpus else list(map(str, range(gpu_count))))[:gpu_count]
        self._gpu_environments = [self._environment | {"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus]
        self._servers = [LocalServer(builder, environment) for environment in self._gpu_environments]

    def start_worker(self, index: int) -> ChildProcess:
        if not self._servers:
            return ChildProcess(Worker(self._builder, self._store, None).call_method, self._environment)
        gpu_index = index % len(self._servers)
        server = self._servers[gpu_index]
        server.ensure_running()  # a server's exit crashes a job, whose worker is then replaced
        worker = Worker(self._builder, self._store, server.client)
        return ChildProcess(worker.call_method, self._gpu_environments[gpu_index])

    def close(self) -> None:
        for server in self._servers:
            server.kill_process()
