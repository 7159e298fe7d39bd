"""Seeds. Every random stream is named by the user's seed and a purpose, and global state is never touched."""

import secrets
from hashlib import blake2b

import numpy as np

from reweigh.errors import whole_number


def resolve(seed: int | None) -> int:
    """The user's seed, checked; or a fresh one from the operating system, if none was given."""
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


def key(*names: int | str) -> int:
    """64 bits that depend on `names` alone: the same in every process and on every machine."""
    digest = blake2b(ascii(names).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def generator(*names: int | str) -> np.random.Generator:
    """The random stream that `names` identify: usually a seed, and then what the stream is for."""
    return np.random.Generator(np.random.PCG64(key(*names)))
