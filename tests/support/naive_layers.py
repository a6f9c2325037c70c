"""Attention and feed-forward sublayers as their equations state them, for one sentence of a small pre-LN model."""

import math

import torch

FLAGS = ["--rotary-positions", "--swiglu", "--qk-norm"]
WIDTH, HEADS, HEAD_WIDTH = 16, 2, 8
MODEL = f"""--arch admin_tiny --residual pre --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim {WIDTH}
    --encoder-ffn-embed-dim 24 --encoder-attention-heads {HEADS} --decoder-attention-heads {HEADS} --dropout 0"""


def rotation_matrix(position):
    matrix, half = torch.zeros(HEAD_WIDTH, HEAD_WIDTH), HEAD_WIDTH // 2
    for i in range(half):
        angle = position / 100 ** (i / half)
        matrix[i, i] = matrix[i + half, i + half] = math.cos(angle)
        matrix[i + half, i], matrix[i, i + half] = math.sin(angle), -math.sin(angle)
    return matrix


def naive_attention(module, x, memory, flags, causal=False, values=None):
    """One sentence, one head and one pair of tokens at a time. Only the distance between the two is used."""
    queries, keys = module.q_proj(x), module.k_proj(memory)
    values = module.v_proj(memory) if values is None else values
    output = torch.zeros_like(x)
    for head in (slice(start, start + HEAD_WIDTH) for start in range(0, WIDTH, HEAD_WIDTH)):
        for i, query in enumerate(queries[:, head]):
            scores = []
            for j, key in enumerate(keys[: i + 1 if causal else None, head]):
                score = query @ (rotation_matrix(j - i) @ key if "--rotary-positions" in flags and x is memory else key)
                if "--qk-norm" in flags:
                    score = score * HEAD_WIDTH / (query.norm() * key.norm())
                scores.append(score / math.sqrt(HEAD_WIDTH))
            output[i, head] = torch.stack(scores).softmax(dim=0) @ values[: len(scores), head]
    return module.out_proj(output)


def naive_feed_forward(layer, x, flags):
    hidden = layer.fc1(layer.final_layer_norm.normalise(x))
    if "--swiglu" in flags:
        gates, values = hidden[:, : layer.fc2.in_features], hidden[:, layer.fc2.in_features :]
        return layer.fc2(gates / (1 + (-gates).exp()) * values)
    return layer.fc2(hidden.clamp(min=0))
