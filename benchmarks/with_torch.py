"""The contenders that are written in PyTorch, each with its best settings."""

import ctypes
import re
import time
from functools import cache, partial
from pathlib import Path

import motion_code_torch as peer
import numpy as np
import torch
import torch.nn.functional as F
from race import Job, normal

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX's defaults


def wait(result):
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return result


def watch_memory():
    """Returns what gives the most megabytes that have been added since. On a CPU that needs Linux."""
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return lambda: (torch.cuda.max_memory_allocated() - before) / 1e6

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    return lambda: peak() - before


def _step(size, batch, frames, dtype, blocks, compiled=False):
    model = peer.MotionCode(*peer.SIZES[size], partial(peer.banded, blocks=blocks)).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True, capturable=DEVICE == "cuda")
    if compiled:  # layer by layer: they hold nearly all the work, and share one compilation
        torch.compiler.reset()
        for layer in model.modules():
            if isinstance(layer, peer.Layer):
                layer.compile(dynamic=False)
    x = torch.randn(batch, frames, peer.CHANNELS, device=DEVICE)

    def step():
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16", cache_enabled=False):
            loss = model(x)
        loss.backward()
        optimizer.step()

    return step


@cache
def _best_blocks(size, batch, frames):
    def seconds(blocks):
        step, times = _step(size, batch, frames, "float32", blocks), []
        for _ in range(3):
            began = time.perf_counter()
            wait(step())
            times.append(time.perf_counter() - began)
        return min(times)

    return min([(16, 8), (32, 16), (64, 32)], key=seconds)


def motion_code_step(size, batch, frames, dtype, compiled, graphed):
    step = _step(size, batch, frames, dtype, _best_blocks(size, batch, frames), compiled)
    if not graphed:
        return Job(step)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            wait(step())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return Job(lambda keep=step: graph.replay())  # the graph reads memory that `step` owns


def step_check(given):
    (params, inputs), model = given, peer.MotionCode(*peer.SIZES["small"], peer.banded)

    def copy(weights, linear):  # the norms need no copying: they start as the identity on both sides
        linear.weight.data, linear.bias.data = torch.tensor(weights["kernel"].T), torch.tensor(weights["bias"])

    copy(params["encoder"]["embed"], model.encoder[0])
    copy(params["decoder"]["read"], model.decoder[-1])
    model.codebook.data = torch.tensor(params["codebook"])
    for part, layers in (("encoder", model.encoder[1:-1]), ("decoder", model.decoder[:-2])):
        for i, layer in enumerate(layers):
            linears = {"qkv": layer.qkv, "out_proj": layer.out, "mlp_in": layer.mlp[1], "mlp_out": layer.mlp[3]}
            for name, linear in linears.items():
                copy(params[part]["stack"][f"layer_{i}"][name], linear)
    loss = model(torch.tensor(inputs))
    loss.backward()
    return [loss.item(), model.encoder[0].weight.grad.T.numpy()]


def _attention(attend, shape, dtype):
    """Inputs come as `[heads, time, dim]`, the layout that these peers like."""
    arrays = (np.ascontiguousarray(x.swapaxes(0, 1)) for x in normal(*[shape] * 4))
    *inputs, gradient = (torch.from_numpy(x).to(DEVICE, getattr(torch, dtype)).requires_grad_() for x in arrays)

    def both_ways():
        out = attend(*inputs)
        return out.detach(), *torch.autograd.grad(out, inputs, gradient)

    return Job(both_ways, lambda found: [x[:, -64:].swapaxes(0, 1).float().cpu().numpy() for x in found])


def _band(queries, keys, window, dtype):
    lag = torch.arange(keys - queries, keys, device=DEVICE)[:, None] - torch.arange(keys, device=DEVICE)
    return torch.where((lag >= 0) & (lag < window), 0, -torch.inf).to(getattr(torch, dtype))


def blocked_attention(shape, window, dtype, block):
    """The fused kernel on one unfolded window for each block of queries."""
    (frames, heads, dim), span = shape, block + window - 1
    band = _band(block, span, window, dtype)

    def attend(q, k, v):
        k, v = (F.pad(x, (0, 0, window - 1, -frames % block)).unfold(1, span, block).mT for x in (k, v))
        q = F.pad(q, (0, 0, 0, -frames % block)).view(heads, -1, block, dim)
        return F.scaled_dot_product_attention(q, k, v, band).reshape(heads, -1, dim)[:, :frames]

    return _attention(attend, shape, dtype)


def dense_attention(shape, window, dtype):
    band = _band(shape[0], shape[0], window, dtype)
    return _attention(lambda *qkv: F.scaled_dot_product_attention(*(x[None] for x in qkv), band)[0], shape, dtype)


def local_attention(shape, window, dtype):
    from local_attention import LocalAttention

    return _attention(LocalAttention(window - 1, causal=True, autopad=True, exact_windowsize=True), shape, dtype)


def flex_attention(shape, window, dtype):
    from torch.nn.attention import flex_attention as flex

    def in_band(batch, head, query, key):
        return (query >= key) & (query - key < window)

    torch.compiler.reset()
    band = torch.compile(flex.create_block_mask)(in_band, None, None, shape[0], shape[0], DEVICE)
    attend = torch.compile(flex.flex_attention, dynamic=False)
    return _attention(lambda *qkv: attend(*(x[None] for x in qkv), block_mask=band)[0], shape, dtype)


def quantization(frames, width, codes):
    from vector_quantize_pytorch import VectorQuantize

    arrays = normal((frames, width), (codes, width), (frames, width))
    latents, codebook, gradient = (torch.from_numpy(x).to(DEVICE) for x in arrays)
    layer = VectorQuantize(width, codes, rotation_trick=False, freeze_codebook=True).to(DEVICE)
    layer.codebook = codebook
    latents.requires_grad_()

    def both_ways():
        vectors, _, commitment = layer(latents[None])
        (to_latents,) = torch.autograd.grad([vectors, commitment.sum()], latents, [gradient[None], None])
        return vectors[0].detach(), to_latents

    return Job(both_ways, lambda found: [x[-64:].cpu().numpy() for x in found])
