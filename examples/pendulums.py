"""A dataset of one's own: a function that yields a table for each recording. Here they are simulated.

python train.py --config examples/pendulums.toml
python probe.py --workdir runs/pendulums
"""

import numpy as np

import mocode_jax as mc

RATE, BOUT = 50, 250
DRIVES = {"coasting": (0.0, 0.0), "rocked": (4.0, 0.4), "shaken": (25.0, 2.5)}
"""The strength and frequency of the push."""


def load(pendulums: int = 6, seconds: float = 60.0, noise: float = 0.05):
    """Each parameter is a key under `data`. One of the type `pathlib.Path` would be a path that may move."""
    for number in range(1, pendulums + 1):
        rng = np.random.default_rng(number)
        labels = rng.choice(list(DRIVES), int(seconds * RATE / BOUT)).repeat(BOUT)
        values = swing(labels, length=rng.uniform(0.4, 1.0))
        yield mc.Table(
            name=f"pendulum_{number}",
            values=values + rng.normal(0, noise, values.shape),  # [time, channels], with NaN where one is missing
            channels=("angle", "angular_velocity"),
            rate=RATE,  # or times=, in seconds
            labels=labels,  # optional. Only probes read them
            attributes={"subject": number},  # optional. No subject is both trained on and scored
        )


def swing(labels, length):
    angle, velocity, rows = 0.5, 0.0, []
    for frame, label in enumerate(labels):
        strength, frequency = DRIVES[label]
        push = strength * np.sin(2 * np.pi * frequency * frame / RATE)
        velocity += (push - 9.81 / length * np.sin(angle) - velocity) / RATE
        angle += velocity / RATE
        rows.append((angle, velocity))
    return np.array(rows)
