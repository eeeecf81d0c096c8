"""Memory and time to ask for, from a job's load and input size. Both grow on each retry."""

import math

from ferbench.core.training_limits import MAX_FULL_KERNEL_SAMPLES

Cost = tuple[float, float]
"""Megabytes and minutes."""


def _training(samples: float, input_mb: float) -> Cost:
    if samples > MAX_FULL_KERNEL_SAMPLES:
        # The training matrix, its principal components, and the Nyström solver's fixed room.
        return 1200 + 1.25 * input_mb + samples / 500, 30 + samples / 1000 + input_mb / 50
    # The training matrix, a scaled copy of it, and a few samples x samples matrices of doubles.
    return 700 + 3 * input_mb + 40e-6 * samples**2, 15 + samples / 10 + (samples / 300) ** 2


def estimate(rule: str, load: float, input_mb: float) -> Cost:
    """``load`` is raw megabytes when aligning, and samples otherwise."""
    match rule:
        case "align" | "align_thermal" | "align_as_published" | "find_landmarks" | "survey":
            return 1000, 10 + load / 20
        case "describe":
            return 1500 + min(input_mb, 1000), 10 + load / 10 + input_mb / 100
        case "train" | "train_whole":
            return _training(load, input_mb)
        case "audit":
            return 1000 + 6 * input_mb, 10 + input_mb / 10
        case "train_cascade":
            return 2000 + load, 15 + load / 20
        case _:
            return 1000 + min(input_mb, 1000), 10 + input_mb / 100


def request(cost: Cost, attempt: int) -> tuple[int, int]:
    megabytes, minutes = cost
    growth = 2 ** (attempt - 1)
    return math.ceil(megabytes * growth), math.ceil(minutes * growth)
