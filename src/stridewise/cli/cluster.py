"""Computes a job's blocks on a Dask cluster."""

import itertools
from collections.abc import Iterator

from ..errors import InvalidArgumentError
from ..geometry.regions import Index
from ..runtime.lazy import import_extra
from .jobs import Computed, Job


def on_cluster(address: str, job: Job, blocks: list[Index]) -> Iterator[Computed]:
    """Workers read and compute, and only this process writes, so a lost worker leaves nothing half done."""
    distributed = import_extra("distributed", "dask")
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        if not (threads := sum(client.nthreads().values())):
            raise InvalidArgumentError(f"the scheduler at {address} has no workers")
        waiting = iter(blocks)
        running = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for index in itertools.islice(waiting, count):
                running.add(client.submit(job.to_send(index).compute, index, pure=False))

        submit(threads + 1)
        for future in running:
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ConnectionError(f"the cluster at {address} gave up on a block: {error}") from None
            submit(1)
