"""dry_counts.py BUILD schedules|strain|operators: compares the counting in bench/ with cases worked out by hand."""

import ctypes
import json
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import dry_steps
import synthetic
from dry_estimate import estimate, seconds_alone, step_ends
from dry_trace import Mark, Work, read_trace

# Each of these takes a millisecond by itself: 2.5 GB of memory, and 360 MB to the other ranks.
KERNEL = "kernel copy_kernel r device 1 1250000000 w device 2 1250000000"
GATHER = "collective all_gather/1/bf16 r device 1 40000000 w device 2 400000000"


def expect(found: object, expected: object) -> None:
    assert found == expected, f"found {found}, but expected {expected}"


def trace_of(*lines: str) -> list[Work | Mark]:
    return read_trace([*lines, "0 0 step 1"], ranks=10)


def milliseconds(*lines: str) -> float:
    return round(1e3 * step_ends(trace_of(*lines))[-1], 6)


def check_schedules() -> None:
    expect(milliseconds(f"0 0 {KERNEL}", f"0 0 {KERNEL}"), 2)
    expect(milliseconds(f"0 0 {KERNEL}", f"0 7 {KERNEL}"), 2)
    expect(milliseconds(f"0 0 {KERNEL}", f"0 7 {GATHER}"), 1)
    expect(milliseconds(f"0 7 {GATHER}", "0 7 record e", "0 0 wait e", f"0 0 {KERNEL}"), 2)
    expect(milliseconds("0 7 record e", f"0 7 {GATHER}", "0 0 wait e", f"0 0 {KERNEL}"), 1)
    # The short kernel runs at half speed and ends after 2 ms, so the second gather ends after 4 and the long one too.
    long_kernel = "kernel copy_kernel r device 1 7500000000"
    expect(milliseconds(f"0 0 {long_kernel}", f"0 7 {KERNEL}", f"0 7 {GATHER}", f"0 7 {GATHER}"), 4)
    expect(milliseconds(f"0 0 {long_kernel}", f"0 7 {KERNEL}", *[f"0 7 {GATHER}"] * 3), 5)

    # A wait of the host holds back all streams, unless it is only a poll, or in a thread that launches nothing.
    start, rest = (f"0 0 {KERNEL}", "0 0 record e"), f"0 7 {GATHER}"
    expect(milliseconds(*start, "0 0 block e", rest), 2)
    expect(milliseconds(*start, "0 0 poll e", "0 0 block e", rest), 1)
    expect(milliseconds(*start, "9 0 block e", rest), 1)

    expect(milliseconds("0 0 collective all_reduce/1/bf16 r device 1 200000000 w device 1 200000000"), 1)
    expect(milliseconds("0 0 collective exchange r device 1 180000000 r device 2 180000000 w device 3 9"), 1)
    expect(milliseconds("0 0 copy upload r pinned 1 50000000 w device 2 50000000"), 1)
    expect(milliseconds("0 0 kernel memset w device 1 4"), 0.003)
    assert math.isclose(seconds_alone(Work("gemm", "", 0, bytes=25 * 10**8, flops=128 * 10**10)), 2e-3)
    assert math.isclose(seconds_alone(Work("gemm", "", 0, bytes=75 * 10**8, flops=128 * 10**10)), 3e-3)

    step = (f"0 7 {GATHER}", "0 7 record e", "0 0 wait e", f"0 0 {KERNEL}", "0 0 record f", "0 7 wait f", "0 0 step 1")
    found = estimate(read_trace(step * 3, ranks=10))
    expect([round(ms, 6) for ms in (found.step_ms, found.other_ms, found.idle_ms)], [2, 1, 1])
    expect(found.other_bytes, 25 * 10**8)
    try:
        trace_of("0 0 opaque stranger")
    except ValueError as error:
        assert "stranger" in str(error)
    else:
        raise AssertionError("a kernel of unknown size was passed over")
    print("schedules hold")


def check_strain(folder: Path) -> None:
    layers, tokens, width, inner, vocabulary, key_width = 2, 64, 256, 512, 1024, 64
    run = replace(synthetic.llama("tiny", width, inner, layers, vocab_size=vocabulary), tokens=tokens)
    dry_steps.measure_strain(run, run.write(folder, steps=2), folder, steps=1, trace=folder / "trace")
    found = estimate(read_trace((folder / "trace").read_text().splitlines(), ranks=1))
    matrices = layers * width * (2 * width + 2 * key_width + 3 * inner)
    # The last token has no label, so the head does not see it.
    expect(found.gemm_flops, 6 * (tokens * matrices + (tokens - 1) * vocabulary * width))
    expect(found.attention_flops, layers * 2 * (2 + 5) * width * tokens * (tokens + 1) // 2)
    parameters = matrices + 2 * vocabulary * width + (2 * layers + 1) * width
    traffic = found.other_bytes_by_name
    expect(traffic["adam"], parameters * (3 * (4 + 4) + 2 + 2))
    expect(traffic["Activate"], layers * 2 * tokens * inner * ((2 + 1) + (3 + 3)))
    expect(traffic["CrossEntropy"], (tokens - 1) * (2 * 2 * vocabulary + 8 + 8))
    print("strain holds")


def operator_cases() -> None:
    """Runs on the stand-in. Each case is a step of the trace, and prints what the trace should show for it."""
    import torch
    from torch.nn import functional
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def new(*sizes: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.empty(sizes, dtype=dtype, device="cuda")

    def case(kind: str, flops: int, size: int | None) -> None:
        ctypes.CDLL(None).dry_end_step()
        print(json.dumps([kind, flops, size]))

    x, y, row, matrix, wide = new(10, 64), new(10, 64), new(64), new(64, 24), new(10, 64, dtype=torch.float32)
    ids, table = new(3, dtype=torch.long), new(1000, 64)
    q, k = new(2, 4, 32, 16).requires_grad_(), new(2, 2, 32, 16).requires_grad_()
    case("other", 0, 0)
    x + y
    case("other", 0, 3 * 1280)
    x * x
    case("other", 0, 2 * 1280)
    x.add_(row.expand(10, 64))
    case("other", 0, 2 * 1280 + 128)
    torch.add(x, y, out=wide)
    case("other", 0, 2 * 1280 + 2560)
    x.float()
    case("other", 0, 1280 + 2560)
    x.clone()
    case("other", 0, 2 * 1280)
    x[:, :16].contiguous()
    case("other", 0, 2 * 320)
    x.zero_()
    case("other", 0, 1280)
    torch.cat([x, y], 1)
    case("other", 0, 4 * 1280)
    functional.embedding(ids, table)
    case("other", 0, 24 + 2 * 384)
    table.gather(0, ids[:, None].expand(3, 64))
    case("other", 0, 24 + 2 * 384)
    table.index_add_(0, ids, x[:3])
    case("other", 0, 24 + 3 * 384)
    normed = functional.rms_norm(x.requires_grad_(), [64], row.requires_grad_())
    case("other", 0, 2 * 1280 + 128 + 40)
    torch.autograd.grad(normed, [x, row], y)
    case("other", 0, 5 * 1280 + 2 * 128 + 40)
    y @ matrix
    case("gemm", 2 * 10 * 64 * 24, 1280 + 3072 + 480)
    torch.bmm(new(5, 8, 16), new(5, 16, 24))
    case("gemm", 2 * 5 * 8 * 16 * 24, 1280 + 3840 + 1920)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        out = functional.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
    case("attention", 2 * 2 * (2 * 4 * 16) * 528, None)
    torch.autograd.grad(out, [q], torch.empty_like(out))
    case("attention", 2 * 5 * (2 * 4 * 16) * 528, None)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        functional.scaled_dot_product_attention(q[:, :, :8], q, q)
    case("attention", 2 * 2 * (2 * 4 * 16) * 8 * 32, None)


def check_operators(folder: Path) -> None:
    variables = dry_steps.environment(os.devnull, traced_after=1) | {"DRY_CUDA_TRACE": str(folder / "trace")}
    cases = subprocess.check_output([sys.executable, "-B", *sys.argv[:2], "cases"], env=variables).splitlines()
    steps: list[list[Work]] = [[]]
    for item in read_trace((folder / "trace").read_text().splitlines(), ranks=1):
        if isinstance(item, Work):
            steps[-1].append(item)
        elif item.kind == "step":
            steps.append([])
    for line, works in list(zip(cases, steps[:-1], strict=True))[1:]:
        kind, flops, size = json.loads(line)
        assert {work.kind for work in works} == {kind}, works
        assert sum(work.flops for work in works) == flops, (works, flops)
        assert size is None or sum(work.bytes for work in works) == size, (works, size)
    print("operators hold")


dry_steps.BUILD = Path(sys.argv[1])
dry_steps.STRAIN = dry_steps.BUILD / "bin/strain"
with tempfile.TemporaryDirectory() as scratch:
    checks = {
        "schedules": check_schedules,
        "strain": lambda: check_strain(Path(scratch)),
        "operators": lambda: check_operators(Path(scratch)),
        "cases": operator_cases,
    }
    checks[sys.argv[2]]()
