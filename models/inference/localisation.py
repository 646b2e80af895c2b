"""Finds the heart, wherever it lies and however large it is, from a few slices of the stack."""

import tensorflow as tf

from lgeseg.models.inference.connected_components import largest_component
from lgeseg.models.inference.pose import facing
from lgeseg.models.inference.window import (
    Logits,
    Window,
    cut,
    probabilities,
    rotation,
    window_around,
)
from lgeseg.schemas.labels import CLASSES, Label
from lgeseg.schemas.recipe import Recipe

_SCOUT_DEPTHS = (0.25, 0.42, 0.58, 0.75)
_MOST_CANDIDATES = 3
# A place with less than this share of the likeliest one's evidence is not worth a close look.
_LEAST_RIVAL = 0.05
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
        return probabilities(network, cut(scouts, window), recipe)[:CLASSES]

    def look_at_one(window: Window) -> tf.Tensor:
        """Probabilities within the largest thing in the window, and zeros around it."""
        seen = look(window)
        largest = largest_component(seen[0] < 0.5)
        return seen * tf.cast(largest, tf.float32)

    size = tf.shape(image)[1:]
    whole = window_around(tf.cast(size - 1, tf.float32) / 2, size)
    places, from_afar = _likeliest_places(tf.reduce_sum(_evidence(look(whole)), 0), recipe)
    centres = whole.to_image(places)
    patch = tf.fill([2], recipe.patch_px)
    views = tf.map_fn(
        lambda centre: look_at_one(window_around(centre, patch)),
        centres,
        fn_output_signature=tf.float32,
    )
    # The root favours what shows in every slice, as a heart does and the stomach does not.
    close_up = tf.reduce_sum(tf.sqrt(tf.reduce_sum(_evidence(views), axis=[2, 3])), axis=1)
    # Either view alone is sometimes fooled, but seldom both in one scan.
    best = tf.argmax(close_up * tf.sqrt(from_afar))
    first = window_around(centres[best], patch)

    def refit(window: Window, _: tf.Tensor) -> tuple[Window, tf.Tensor]:
        return _fit(look_at_one(window), window, recipe)

    window, _ = tf.while_loop(
        lambda _, was_cut: was_cut,
        refit,
        _fit(views[best], first, recipe),
        maximum_iterations=_MOST_REFITS,
    )
    return Window(*window)


def _evidence(seen: tf.Tensor) -> tf.Tensor:
    """Myocardium that the network is sure of. Look-alikes have little."""
    return tf.square(tf.square(seen[..., Label.Myo.value, :, :, :]))


def _likeliest_places(evidence: tf.Tensor, recipe: Recipe) -> tuple[tf.Tensor, tf.Tensor]:
    """The evidence's highest peaks at a ventricle's scale, `[candidates, 2]`, and their heights."""
    cells = tf.nn.avg_pool2d(evidence[None, ..., None], _CELL_PX, _CELL_PX, "VALID")[0, ..., 0]
    width = _VENTRICLE_MM / recipe.preprocessing.pixel_mm / _CELL_PX
    down, across = (tf.cast(tf.range(tf.shape(cells)[axis]), tf.float32) for axis in (0, 1))

    def nearness(position: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        return tf.exp(-tf.square((position - others) / (width / 2)))

    places, heights = [], []
    for _ in range(_MOST_CANDIDATES):
        heat = nearness(down[:, None], down) @ cells @ nearness(across[:, None], across)
        heights.append(tf.reduce_max(heat))
        peak = tf.argmax(tf.reshape(heat, [-1]), output_type=tf.int32)
        place = tf.stack([peak // tf.size(across), peak % tf.size(across)])
        places.append(place * _CELL_PX + _CELL_PX // 2)
        distance = tf.square(down - down[place[0]])[:, None] + tf.square(across - across[place[1]])
        cells = tf.where(distance < (0.6 * width) ** 2, 0.0, cells)
    rivals = tf.stack(heights) >= _LEAST_RIVAL * heights[0]
    return tf.cast(tf.stack(places), tf.float32)[rivals], tf.stack(heights)[rivals]


def _fit(seen: tf.Tensor, window: Window, recipe: Recipe) -> tuple[Window, tf.Tensor]:
    """A window with a margin around the heart in `seen`, and whether `window` may have cut it."""
    heart = tf.cast(tf.where(tf.reduce_max(seen, axis=[0, 1]) > 0), tf.float32)
    extent = tf.cast(window.extent, tf.float32)
    heart = tf.cond(tf.size(heart) > 0, lambda: heart, lambda: extent[None] / 2)
    margin_px = _MARGIN_MM / recipe.preprocessing.pixel_mm
    was_cut = tf.reduce_any(tf.minimum(heart, extent - 1 - heart) < margin_px / 2)

    angle = window.angle
    if recipe.augmentation.upright:
        angle += facing(tf.transpose(seen[1:], [1, 2, 3, 0]))[0]
    turned = window.to_image(heart) @ rotation(angle)
    low, high = tf.reduce_min(turned, axis=0), tf.reduce_max(turned, axis=0)
    fitted = window_around(
        tf.linalg.matvec(rotation(angle), (low + high) / 2),
        tf.maximum(tf.cast(high - low + 2 * margin_px, tf.int32), recipe.patch_px),
        angle,
    )
    return Window(*map(tf.ensure_shape, fitted, ([2], [2], [], []))), was_cut
