"""Checks the stand-in GPU through PyTorch.

The last line calls an operator that the stand-in does not implement, which must end the process.
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def attention_and_gradients(operands, **options):
    leaves = [operand.detach().requires_grad_() for operand in operands]
    out = scaled_dot_product_attention(*leaves, **options)
    out.square().sum().backward()
    return [tensor.float().cpu() for tensor in (out, *(leaf.grad for leaf in leaves))]


def check_attention():
    """Compares the stand-in's implementations of attention with PyTorch's on the CPU."""
    q, k, v = (torch.randn(2, 4, 37, 16).half() for _ in range(3))
    flash, efficient = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
    for backend, operands, options in (
        (flash, (q, k[:, :2], v[:, :2]), {"is_causal": True, "enable_gqa": True}),
        (efficient, (q[:, :, :20], k, v), {"is_causal": True, "scale": 0.4}),
        (efficient, (q, k, v, torch.randn(2, 4, 37, 37).half()), {}),
    ):
        expected = attention_and_gradients([operand.double() for operand in operands], **options)
        with sdpa_kernel(backend):
            found = attention_and_gradients([operand.cuda() for operand in operands], **options)
        torch.testing.assert_close(found, expected, atol=2e-2, rtol=1e-2)


def check_dropout_in_attention():
    """Checks that the backward pass uses the forward pass's dropout mask.

    The values are the identity matrix, so the output shows that mask.
    """
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        q = torch.zeros(1, 1, 64, 64, dtype=torch.half, device="cuda")
        v = torch.eye(64).half()[None, None].cuda().requires_grad_()
        with sdpa_kernel(backend):
            out, again = (scaled_dot_product_attention(q, q, v, dropout_p=0.25) for _ in range(2))
        out.backward(v.detach())
        assert 0.2 < out.eq(0).float().mean().item() < 0.3
        assert out.ne(again).any().item()
        torch.testing.assert_close(v.grad.cpu(), out.mT.cpu())


def check_memory():
    assert torch.cuda.get_device_properties().total_memory == 3 << 29
    torch.ones(1000, device="cuda")  # This tensor is freed at once, so the next one reuses its memory.
    assert torch.empty(1000, device="cuda").isnan().all().item()


torch.manual_seed(0)
check_attention()
check_dropout_in_attention()
check_memory()
print("all checks hold", flush=True)
half = torch.ones(8, 8, dtype=torch.half, device="cuda")
torch.mm(half, half, torch.float32)
