"""Finds the heart, wherever it lies and however large it is, from a few slices of the stack."""

import tensorflow as tf

from lgeseg.models.connected import keep_largest
from lgeseg.models.window import Logits, Window, cut, probabilities, window_around
from lgeseg.schemas.anatomy import Structure
from lgeseg.schemas.recipe import Recipe

_SCOUT_DEPTHS = (0.25, 0.42, 0.58, 0.75)
_CANDIDATES = 3
_CELL_PX = 8
_VENTRICLE_MM = 80.0
_MARGIN_MM = 15.0
_MOST_REFITS = 4


def find_heart(network: Logits, image: tf.Tensor, recipe: Recipe) -> Window:
    """In a view of the whole chest, a kidney or the stomach can pass for a ventricle. So the
    likeliest places are each looked at closely, and a window is fitted to what the best one shows.
    """
    depths = tf.constant(_SCOUT_DEPTHS) * tf.cast(tf.shape(image)[0], tf.float32)
    scouts = tf.gather(image, tf.unique(tf.cast(depths, tf.int32)).y)

    def look(window: Window) -> tf.Tensor:
        return probabilities(network, cut(scouts, window), recipe)

    size = tf.shape(image)[1:]
    whole = window_around(size // 2, size)
    centres = whole.start + _likeliest_places(_evidence(look(whole)), recipe)
    patch = tf.fill([2], recipe.patch_px)
    views = tf.map_fn(lambda centre: look(window_around(centre, patch)), centres, tf.float32)
    best = tf.argmax(tf.reduce_sum(_evidence(views), axis=[1, 2]))
    first = window_around(centres[best], patch)

    def refit(window: Window, _: tf.Tensor) -> tuple[Window, tf.Tensor]:
        return _fit(look(window), window, recipe)

    window, _ = tf.while_loop(
        lambda _, was_cut: was_cut,
        refit,
        _fit(views[best], first, recipe),
        maximum_iterations=_MOST_REFITS,
    )
    return Window(*window)


def _evidence(seen: tf.Tensor) -> tf.Tensor:
    """Myocardium that the network is sure of, summed over slices. Look-alikes have little."""
    return tf.reduce_sum(seen[..., Structure.Myo.value] ** 4, axis=-3)


def _likeliest_places(evidence: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """`[candidates, 2]`: the highest peaks of the evidence within a ventricle's width."""
    cells = tf.nn.avg_pool2d(evidence[None, ..., None], _CELL_PX, _CELL_PX, "VALID")[0, ..., 0]
    width = _VENTRICLE_MM / recipe.preprocessing.pixel_mm / _CELL_PX
    down, across = (tf.cast(tf.range(tf.shape(cells)[axis]), tf.float32) for axis in (0, 1))

    def nearness(position: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        return tf.exp(-tf.square((position - others) / (width / 2)))

    heat = nearness(down[:, None], down) @ cells @ nearness(across[:, None], across)
    places = []
    for _ in range(_CANDIDATES):
        peak = tf.argmax(tf.reshape(heat, [-1]), output_type=tf.int32)
        place = tf.stack([peak // tf.size(across), peak % tf.size(across)])
        places.append(place * _CELL_PX + _CELL_PX // 2)
        distance = tf.square(down - down[place[0]])[:, None] + tf.square(across - across[place[1]])
        heat = tf.where(distance < (0.75 * width) ** 2, 0.0, heat)
    return tf.stack(places)


def _fit(seen: tf.Tensor, window: Window, recipe: Recipe) -> tuple[Window, tf.Tensor]:
    """A window with a margin around the heart in `seen`, and whether `window` may have cut it."""
    inside = keep_largest(tf.cast(seen[..., 0] < 0.5, tf.int32), classes=2)
    heart = tf.cast(tf.where(tf.reduce_any(inside > 0, axis=0)), tf.int32)
    heart = tf.cond(tf.size(heart) > 0, lambda: heart, lambda: window.extent[None] // 2)
    low, high = tf.reduce_min(heart, axis=0), tf.reduce_max(heart, axis=0) + 1
    margin_px = round(_MARGIN_MM / recipe.preprocessing.pixel_mm)
    extent = tf.maximum(high - low + 2 * margin_px, recipe.patch_px)
    was_cut = tf.reduce_any(tf.minimum(low, window.extent - high) < margin_px // 2)
    fitted = window_around(window.start + (low + high) // 2, extent)
    return Window(*(tf.ensure_shape(part, [2]) for part in fitted)), was_cut
