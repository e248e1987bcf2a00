"""This is DeepSpeed's and Gloo's side of parts.py. Every rank calls these functions to get each repeat's seconds."""

import time
from collections.abc import Callable

import peer
from peer_data import Data

# isort: split
import torch
import torch.distributed as dist

Timings = dict[str, list[float]]


def timed(work: Callable[[], object], calls: int = 1) -> float:
    """Starts all ranks together, and returns the time of the slowest."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    seconds = torch.tensor(time.perf_counter() - start)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds)


def engine_steps(arguments: list[str]) -> Timings:
    """Times engine.step(). The first step is left out, because it allocates the optimizer's state."""
    flags = peer.parse_flags(arguments)
    engine = peer.make_engine(flags)
    examples = Data(flags).examples[:1]
    seconds = []
    for _ in range(flags.max_steps):
        engine.backward(peer.mean_loss(engine, examples))
        seconds.append(timed(engine.step))
    return {"step": seconds[1:]}


def gloo_ways(numel: int) -> dict[str, Callable[[], object]]:
    """Returns the ways to do each collective between two ranks, since Gloo's own call is not always the fastest."""
    whole = torch.zeros(numel, dtype=torch.bfloat16)
    shards, rank = whole.chunk(2), dist.get_rank()
    mine, other, inbox = shards[rank], shards[1 - rank], torch.zeros_like(shards[rank])

    def exchange(sent: torch.Tensor, received: torch.Tensor) -> None:
        for transfer in (dist.irecv(received, 1 - rank), dist.isend(sent, 1 - rank)):
            transfer.wait()

    def scatter() -> None:
        exchange(other, inbox)
        mine.add_(inbox)

    def scatter_and_gather() -> None:
        scatter()
        exchange(mine, other)

    def broadcasts() -> None:
        for transfer in [dist.broadcast(shard, source, async_op=True) for source, shard in enumerate(shards)]:
            transfer.wait()

    return {
        "reduce-scatter: reduce_scatter_tensor": lambda: dist.reduce_scatter_tensor(inbox, whole),
        "reduce-scatter: all_reduce": lambda: dist.all_reduce(whole),
        "reduce-scatter: send and add": scatter,
        "all-gather: all_gather_into_tensor": lambda: dist.all_gather_into_tensor(whole, mine),
        "all-gather: broadcasts": broadcasts,
        "all-gather: send": lambda: exchange(mine, other),
        "all-reduce: all_reduce": lambda: dist.all_reduce(whole),
        "all-reduce: send and add": scatter_and_gather,
    }


def collectives(numel: int, calls: int, repeats: int) -> Timings:
    ways = gloo_ways(numel)
    rounds = [{name: timed(way, calls) for name, way in ways.items()} for _ in range(1 + repeats)]
    return {name: [each[name] for each in rounds[1:]] for name in ways}
