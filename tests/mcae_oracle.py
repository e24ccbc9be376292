"""MCAE in plain NumPy, one track and one capsule at a time, with full 3×3 matrices."""

import numpy as np
from scipy.special import expit


def similarity(a, u, v, turns):
    s, phi = 2 * expit(a), 2 * np.pi * turns
    return np.array([[s * np.cos(phi), -s * np.sin(phi), u], [s * np.sin(phi), s * np.cos(phi), v]])


def bounded(matrix, limit):
    result = np.vstack([matrix[:2].clip(-limit, limit), [0, 0, 1]])
    result[0, 0], result[1, 1] = 2 * expit(matrix[0, 0]), 2 * expit(matrix[1, 1])
    return result


def encode_snippets(params, x):
    """`[snippets, length, 2]`, which share batch statistics, to `[snippets, 5, capsules]`."""
    for i in range(3):
        padded, norm = np.pad(x, ((0, 0), (1, 2), (0, 0))), params[f"norm_{i}"]
        windows = [padded[:, t : t + 4].reshape(len(x), -1) for t in range(0, max(1, x.shape[1] - 1), 2)]
        x = np.stack(windows, 1) @ params[f"conv_{i}"]["taps"]["kernel"].T
        x = (x - x.mean((0, 1))) / np.sqrt(x.var((0, 1)) + 1e-5) * norm["scale"] + norm["offset"]
        x = np.maximum(x, 0.01 * x)
    return (x.mean(1) @ params["read"]["kernel"].T + params["read"]["bias"]).reshape(len(x), 5, -1)


def last_hidden(params, name, steps, context):
    cell = hidden = np.zeros(32)
    for x in steps:
        gates = params[f"{name}_kernel"] @ np.r_[x, hidden] + params[f"{name}_context"] @ context
        i, f, g, o = np.split(gates + params[f"{name}_bias"], 4)
        cell = expit(f) * cell + expit(i) * np.tanh(g)
        hidden = expit(o) * np.tanh(cell)
    return hidden


def draw(templates, presence, poses):
    placed = [
        np.c_[template, np.ones(len(template))] @ pose[:2].T for template, pose in zip(templates, poses, strict=True)
    ]
    return np.average(placed, axis=0, weights=presence)


def explain(params, tracks, noise, part_noise, limit):
    """ν and the losses of each of `tracks`, `[tracks, frames, 2]`."""
    templates, encoder = params["templates"], params["segment_encoder"]
    (n, length, _), m = templates.shape, len(encoder["heads"])
    s = tracks.shape[1] // length
    parts = params["parts"].reshape(5, n, s, m)
    alpha = expit(parts[0] + part_noise.reshape(n, s, m))
    encoded = encode_snippets(params["snippet_encoder"], tracks.reshape(-1, length, 2)).reshape(-1, s, 5, n)
    for track, numbers, epsilon in zip(tracks, encoded, noise, strict=True):
        decoded_mu, mu = expit(numbers[:, 0] + epsilon[m:].reshape(2, n, s).swapaxes(1, 2))
        a = np.array([[bounded(similarity(*numbers[i, 1:, j]), limit) for j in range(n)] for i in range(s)])
        steps = [np.r_[mu[i], a[i, :, :2].reshape(n, 6).T.ravel()] for i in range(s)]
        ends = [
            last_hidden(encoder["lstm"], *way, templates.ravel())
            for way in (("forward", steps), ("backward", steps[::-1]))
        ]
        hidden = (encoder["spread"]["kernel"] @ np.concatenate(ends).clip(0) + encoder["spread"]["bias"]).clip(0)
        heads = np.einsum("koh,kh->ko", encoder["heads"], hidden.reshape(m, 32)) + encoder["bias"][..., 0]
        nu, b = expit(heads[:, 0] + epsilon[:m]), [bounded(raw.reshape(2, 3), 1.5) for raw in heads[:, 1:]]

        a_hat, mu_hat = np.zeros_like(a), np.average(alpha, axis=2, weights=nu).T
        for i, j in np.ndindex(s, n):
            products = [b[k] @ bounded(similarity(*parts[1:, j, i, k]), 1.5) for k in range(m)]
            a_hat[i, j] = bounded(np.average(products, axis=0, weights=nu), limit)
        x_hat, x_tilde = (
            np.concatenate([draw(templates, *pair) for pair in zip(*side, strict=True)])
            for side in ((decoded_mu, a), (mu_hat, a_hat))
        )
        yield (
            nu,
            {
                "snippet": np.sum((track - x_hat) ** 2),
                "segment": np.sum((a - a_hat) ** 2) + np.sum((mu - mu_hat) ** 2),
                "smoothness": sum(np.sum(np.diff(x, axis=0)[length - 1 :: length] ** 2) for x in (x_hat, x_tilde)),
                "sparsity": np.sum(nu**2) / 2,
            },
        )
