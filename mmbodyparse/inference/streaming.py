"""Bounded, order-preserving stages over iterables.

If a source raises, each stage first yields the results of all earlier items.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int
) -> Generator[R]:
    """Yield `function(item)` in order, with at most `thread_count + 1` items in progress."""
    pool = ThreadPoolExecutor(thread_count, "mmbodyparse")
    return map_in_pool(function, items, pool, thread_count)


def map_in_pool[T, R](
    function: Callable[[T], R], items: Iterable[T], pool: Executor, queue_size: int
) -> Generator[R]:
    """Yield `function(item)` in order, `queue_size` items ahead at most, and shut down `pool`."""
    pending: deque[Future[R]] = deque()
    iterator, source_error = iter(items), None
    try:
        while True:
            try:
                pending.append(pool.submit(function, next(iterator)))
            except StopIteration:
                break
            except Exception as error:
                source_error = error
                break
            while pending and (len(pending) > queue_size or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if source_error is not None:
            raise source_error
    finally:
        pool.shutdown(cancel_futures=True)


def group_into_batches[T](items: Iterable[T], batch_size: int) -> Iterator[list[T]]:
    """Yield lists of `batch_size` consecutive items; the last may be shorter."""
    batch: list[T] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == batch_size:
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def map_by_shape[T, R](
    function: Callable[[list[T]], Iterable[R]], items: list[T], shapes: Iterable[tuple[int, ...]]
) -> list[R]:
    """Call `function` once for each group of equal shape, and return the results in item order.

    Padding to a common shape would change the results.
    """
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, shape in enumerate(shapes):
        groups.setdefault(shape, []).append(index)
    results: dict[int, R] = {}
    for indices in groups.values():
        results.update(zip(indices, function([items[index] for index in indices]), strict=True))
    return [results[index] for index in range(len(items))]
