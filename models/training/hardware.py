"""Chooses the devices and the number format that train fastest on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def precision() -> str:
    if has_gpu():
        return "mixed_float16"
    # Elsewhere bfloat16 is emulated, which is slower than float32.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    is_held_back = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() == "AVX2"
    has_bfloat16 = flags & {"amx_bf16", "avx512_bf16"} and not is_held_back
    return "mixed_bfloat16" if has_bfloat16 else "float32"


def devices() -> list[str]:
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


@contextmanager
def training_scope() -> Iterator[None]:
    """Networks and optimisers made in here use mixed precision and every device."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision())
    several = len(devices()) > 1
    strategy = (
        tf.distribute.MirroredStrategy(devices()) if several else tf.distribute.get_strategy()
    )
    try:
        with strategy.scope():
            yield
    finally:
        keras.config.set_dtype_policy(before)
