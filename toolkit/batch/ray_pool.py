"""Workers, and a server for each GPU, as actors on a Ray cluster."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from toolkit.batch.builder import Builder
from toolkit.batch.ray_cluster import local_worker_environment
from toolkit.batch.server_protocol import ServerClient, ServerHost
from toolkit.batch.store import Store
from toolkit.batch.worker import Failure, PoolSettings, Worker, get_worker_environment


class RayPool:
    """As many workers as the cluster's cores and GPUs allow. Needs a connection.

    Workers request no GPU, so a node without one can feed another node's.
    """

    def __init__(self, builder: Builder, store: Store, settings: PoolSettings, devices: Sequence[str]) -> None:
        import ray

        self.size, server_count = allocate_workers(ray.cluster_resources(), settings, devices)
        self._arguments = builder, store
        thread_count = settings.thread_count or 1
        runtime_env = {"env_vars": get_worker_environment(thread_count) | local_worker_environment}
        worker_class: Any = ray.remote(Worker)
        self._worker_class = worker_class.options(num_cpus=thread_count, runtime_env=runtime_env)
        server_class: Any = ray.remote(ServerHost)
        self._servers = [
            server_class.options(
                num_cpus=0,
                num_gpus=1,
                max_concurrency=math.ceil(self.size / server_count) * thread_count,
                max_restarts=-1,
                max_task_retries=1,  # a call waits for the restart
                runtime_env=runtime_env,
            ).remote(builder)
            for _ in range(server_count)
        ]

    def start_worker(self, index: int) -> "_ActorHandle":
        """Consecutive workers share a server, so that the first cores go to the workers of the first GPUs."""
        client = None
        if self._servers:
            client = ServerClient(partial(_send_request, self._servers[index * len(self._servers) // self.size]))
        return _ActorHandle(self._worker_class.remote(*self._arguments, client))

    def close(self) -> None:
        for server in self._servers:
            _ActorHandle(server).kill_process()


def allocate_workers(resources: Mapping[str, float], settings: PoolSettings, devices: Sequence[str]) -> tuple[int, int]:
    """Return the number of workers and of GPU servers.

    No server has more than `workers_per_gpu` workers, so servers beyond the cluster's GPUs are pending demand, for
    which an autoscaler adds nodes. `cuda` requests GPUs even while the cluster has none.
    """
    gpu_count = int(resources.get("GPU", 0)) if set(devices) != {"cpu"} else 0
    capacity = int(resources.get("CPU", 0)) // (settings.thread_count or 1)
    uses_gpus = gpu_count > 0 or "cuda" in devices
    if uses_gpus:
        capacity = min(capacity, gpu_count * settings.workers_per_gpu)
    size = min(settings.worker_count or max(capacity, 1), settings.job_count)
    return size, max(min(gpu_count, size), math.ceil(size / settings.workers_per_gpu)) if uses_gpus else 0


def _send_request(server: Any, request: bytes) -> bytes:
    import ray

    return ray.get(server.handle_request.remote(request))


class _ActorHandle:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def submit_call(self, method: str, *arguments: Any) -> Future[Failure | None]:
        return self._actor.call_method.remote(method, *arguments).future()

    def describe_exit(self, error: BaseException) -> str:
        return str(error).strip().rpartition("\n")[2][:300] or type(error).__name__

    def kill_process(self) -> None:
        import ray

        ray.kill(self._actor)
