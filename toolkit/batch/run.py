"""Runs a batch: finds the stale avatars, builds them, and writes the log and the review sheet."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from toolkit.batch.builder import Builder, Pipeline
from toolkit.batch.cache_keys import CacheKeyStore
from toolkit.batch.inputs import read_jobs
from toolkit.batch.job import LOG_FILE, Job, check_names, select_shard
from toolkit.batch.results import Progress, Result, append_to_log, merge_log, read_log
from toolkit.batch.review import check_sheet, write_sheet
from toolkit.batch.scheduler import Scheduler
from toolkit.batch.store import Store
from toolkit.batch.supervisor import WorkerSupervisor
from toolkit.batch.worker import Pool, PoolSettings
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.options import DEFAULT_FORMATS, BuildOptions

DEFAULT_TIMEOUT_SECONDS = 900.0
SHEET_INTERVAL_SECONDS = 60.0
# Most of a build runs on the CPU, so many workers feed one GPU. With a larger model, more would only queue.
WORKERS_PER_GPU_COMPACT = 32
WORKERS_PER_GPU_OTHER_MODELS = 4
_CHECK_THREAD_COUNT = 4  # a file server answers several requests as fast as one


@convert_os_errors()
def build_batch(
    source: str | Path | Sequence[Job],
    output_directory: str | Path,
    options: BuildOptions | None = None,
    *,
    formats: Iterable[str] = DEFAULT_FORMATS,
    overwrite: bool = False,
    use_corrections: bool = False,
    workers: int | None = None,
    workers_per_gpu: int | None = None,
    threads: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    shard: tuple[int, int] = (1, 1),
    ray: str | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    builder: Builder | None = None,
) -> list[Result]:
    """Build the avatars that are missing or stale, and return this shard's results in the input's order.

    Args:
        source: A directory of photos, a manifest, or jobs, which bring their own options and formats.
        output_directory: Gets a directory for each photo, the log and the review sheet.
        overwrite: Also replace edited files and other photos' avatars. Without it, such a photo fails.
        use_corrections: Rebuild from the correction files that were edited in the avatars' directories.
        workers: The number of processes. By default, as many as the cores, memory and GPUs allow.
        workers_per_gpu: How many of them share a GPU, at most.
        threads: The number of threads in each worker.
        timeout: The seconds after which a photo fails.
        shard: (I, N) selects every Nth photo.
        ray: The address of a Ray cluster for the workers: HOST:PORT, "auto" or "local".
        progress: Called at the start, and after each photo.
        builder: Replaces `Pipeline()`.

    Raises:
        ToolkitError: The run itself failed, as on a full disk; finished avatars are kept. A failed photo is a result.
    """
    limits = {"workers": workers, "workers-per-gpu": workers_per_gpu, "threads": threads, "timeout": timeout}
    for name, value in limits.items():
        if value is not None and not value > 0:
            raise ToolkitError(f"--{name} must be above 0, not {value}")
    all_jobs = read_jobs(source, options, formats) if isinstance(source, str | Path) else list(source)
    source_name = Path(source).resolve().name if isinstance(source, str | Path) else ""
    check_names(all_jobs)
    store = _open_store(Path(output_directory), all_jobs, overwrite)
    builder = builder or Pipeline()
    keys = CacheKeyStore(builder, store.state_directory / "digests.json")
    jobs = store.pin_models(list(select_shard(all_jobs, shard)))
    jobs = [store.add_corrections(job, keys, use_new=use_corrections) for job in jobs]
    results = {result.name: replace(result, source=source_name) for result in _find_up_to_date(jobs, store, keys)}
    pending = [job for job in jobs if job.name not in results]
    job_names = {job.name for job in all_jobs}
    summary_time = time.monotonic()

    def write_summary() -> None:
        nonlocal summary_time
        with store.create_lock(LOG_FILE):
            write_sheet(store, merge_log(store, results.values(), source_name, job_names), job_names)
            keys.save_digests()
        summary_time = time.monotonic()

    def record_result(result: Result) -> None:
        results[result.name] = result = replace(result, source=source_name)
        append_to_log(store, result)
        progress(Progress(len(results) - len(jobs) + len(pending), len(pending), result))
        if time.monotonic() - summary_time > SHEET_INTERVAL_SECONDS:
            write_summary()

    try:
        progress(Progress(0, len(pending), None))
        if pending:
            variants = list(dict.fromkeys(job.network_options for job in pending))
            is_compact = all(variant.model == "compact" for variant in variants)
            default_per_gpu = WORKERS_PER_GPU_COMPACT if is_compact else WORKERS_PER_GPU_OTHER_MODELS
            settings = PoolSettings(len(pending), workers, threads, workers_per_gpu or default_per_gpu)
            with _open_pool(builder, store, settings, variants, ray) as pool:
                supervisor = WorkerSupervisor(pool, variants)
                Scheduler(store, keys, supervisor, timeout=timeout, record_result=record_result).run_jobs(pending)
    except BaseException:
        with suppress(OSError, ToolkitError):  # the first error is the one to report
            write_summary()
        raise
    write_summary()
    return [results[job.name] for job in jobs]


def _open_store(directory: Path, jobs: Sequence[Job], overwrite: bool) -> Store:
    """Create the output directory, and reject it now if the log or the sheet could not be written later."""
    for job in jobs:
        if os.path.isfile(path := directory / job.name):  # noqa: PTH113
            raise ToolkitError(f"the avatar's directory {path} is a file: --out must not be the photos' directory")
    store = Store(directory.absolute(), overwrite)
    store.state_directory.mkdir(parents=True, exist_ok=True)
    with store.create_lock(LOG_FILE):
        read_log(store)
        check_sheet(store)
    return store


def _find_up_to_date(jobs: Sequence[Job], store: Store, keys: CacheKeyStore) -> list[Result]:
    def check_job(job: Job) -> Result | None:
        with suppress(OSError, ToolkitError):  # the scheduler meets the same error, and reports it
            if (store.directory / job.name).exists() and not store.get_work_directory(job).exists():
                key = keys.compute_key(job)
                if report := store.find_current_report(job, key):
                    return Result.from_report(job, key, "skipped", report, store)
        return None

    with ThreadPoolExecutor(_CHECK_THREAD_COUNT) as pool:
        return [result for result in pool.map(check_job, jobs) if result]


@contextmanager
def _open_pool(
    builder: Builder, store: Store, settings: PoolSettings, variants: list[BuildOptions], ray_address: str | None
) -> Iterator[Pool]:
    if ray_address:
        from toolkit.batch.ray_cluster import connect_to_cluster
        from toolkit.batch.ray_pool import RayPool

        devices = [variant.device for variant in variants]
        with connect_to_cluster(ray_address), closing(RayPool(builder, store, settings, devices)) as ray_pool:
            yield ray_pool
        return
    from toolkit.batch.local_pool import LocalPool

    gpu_count = 0
    for variant in variants:
        with suppress(ToolkitError):  # the workers meet the same error, and report it
            gpu_count = max(gpu_count, builder.gpu_count(variant))
    with closing(LocalPool(builder, store, settings, gpu_count)) as local_pool:
        yield local_pool
