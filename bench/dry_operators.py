"""Counts the FLOPs and the bytes of one ATen operator, as tests/gpu/stand_in/trace_operators.cpp describes it.

An operator reads each of its inputs once and writes each of its outputs once. The tables here list the exceptions.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# These write their first argument without reading it.
OVERWRITING = {"copy_", "fill_", "zero_", "bernoulli_", "normal_", "uniform_", "_foreach_copy_", "_foreach_zero_"}

# These touch only as many elements of some tensors as another tensor has.
SPARSE = {
    "embedding_dense_backward": ("grad_output", {"results"}),
    "gather": ("index", {"self"}),
    "index": ("results", {"self"}),
    "index_add_": ("source", {"self", "results"}),
    "index_copy_": ("source", {"self", "results"}),
    "_index_put_impl_": ("values", {"self", "results"}),
    "index_select": ("results", {"self"}),
    "nll_loss_backward": ("target", {"self", "results"}),
    "nll_loss_forward": ("target", {"self"}),
    "scatter_": ("index", {"self", "results"}),
    "scatter_add_": ("index", {"self", "results"}),
}

# Each of these has so many products for a pair of a query and a key. The backward pass computes the scores again.
ATTENTION_PRODUCTS = {
    "_flash_attention_forward": 2,
    "_flash_attention_backward": 5,
    "_efficient_attention_forward": 2,
    "_efficient_attention_backward": 5,
}


@dataclass(frozen=True)
class Tensor:
    address: int
    sizes: tuple[int, ...]
    numel: int  # the elements in memory, which an expanded dimension does not multiply
    element: int  # in bytes
    role: str


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, list):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, dict):
        numel = math.prod(size for size, stride in zip(value["sizes"], value["strides"], strict=True) if stride != 0)
        yield Tensor(value["address"], tuple(value["sizes"]), numel, value["element"], value["role"])


@functools.cache
def visible_pairs(queries: int, keys: int, before: int, after: int) -> int:
    """Counts the pairs if a query sees so many keys before and after its own. The last query has the last key."""
    return sum(max(0, min(keys - 1, own + after) - max(0, own - before) + 1) for own in range(keys - queries, keys))


class Operator:
    def __init__(self, described: dict[str, Any]) -> None:
        self.name: str = described["name"].removeprefix("aten::")
        self.launches: int = described["launches"]
        self._values: dict[str, Any] = described["arguments"] | {"results": described["results"]}

    def tensor(self, name: str) -> Tensor:
        return next(tensors_in(self._values[name]))

    def operand_bytes(self) -> int:
        """Returns the size of an element of a product's operands, which are its narrowest tensors."""
        return min(tensor.element for tensor in tensors_in(list(self._values.values())))

    def traffic(self) -> int:
        """Returns the bytes of device memory that it reads and writes. A tensor that is passed twice counts once."""
        measure, sparse = SPARSE.get(self.name, ("", set()))
        touched = {}
        for name, value in self._values.items():
            for tensor in tensors_in(value):
                numel = min(tensor.numel, math.prod(self.tensor(measure).sizes)) if name in sparse else tensor.numel
                if tensor.role == "in" or (tensor.role == "inout" and self.name not in OVERWRITING):
                    touched["read", tensor.address, numel] = numel * tensor.element
                if tensor.role != "in":
                    touched["written", tensor.address, numel] = numel * tensor.element
        return sum(touched.values())

    def rereads(self, kernel: str) -> int:
        """Returns the bytes that one of its kernels reads again. A norm's weights get their gradient in such a pass."""
        if "GammaBetaBackward" not in kernel and "PartGradGammaBeta" not in kernel:
            return 0
        return sum(tensor.numel * tensor.element for tensor in map(self.tensor, ("grad_out", "input")))

    def attention_flops(self) -> int:
        """Returns the FLOPs of one of ATTENTION_PRODUCTS. Only the pairs that the mask leaves count."""
        values = self._values
        *query_rows, heads, width = self.tensor("query").sizes
        bounds = values.get("cum_seq_q") or values.get("cu_seqlens_q")
        count = bounds["sizes"][0] - 1 if bounds else query_rows[0]
        queries, keys = math.prod(query_rows) // count, math.prod(self.tensor("key").sizes[:-2]) // count
        if bounds and queries != (values.get("max_q") or values.get("max_seqlen_q")):
            raise ValueError("A dry run has no values, so packed sequences must all have one length to be counted")
        before, after = values.get("window_size_left"), values.get("window_size_right")
        if values.get("window_size"):
            before = values["window_size"] - 1
        if values.get("is_causal") or values.get("custom_mask_type"):
            after = 0
        reach = (queries + keys if side is None or side < 0 else side for side in (before, after))
        return int(2 * ATTENTION_PRODUCTS[self.name] * count * heads * width * visible_pairs(queries, keys, *reach))
