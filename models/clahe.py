"""Contrast-limited adaptive histogram equalisation (Zuiderveld 1994) in stock TensorFlow ops.

It follows OpenCV's variant, which the paper's authors used, down to its padding and rounding.
"""

import tensorflow as tf

GREY_LEVELS = 256


def clahe(grey: tf.Tensor, tiles: tf.Tensor, clip: float) -> tf.Tensor:
    """Equalises each slice on its own.

    Args:
        grey: int32 `[slices, rows, columns]`, from 0 to 255.
        tiles: int32 `[2]`, the number of tiles down and across; fewer than there are pixels.
        clip: the most that one grey level may count in a tile, as a multiple of the mean.

    Returns:
        float32 of the same shape, whole numbers from 0 to 255.
    """
    shape = tf.shape(grey)
    # Unless the tiles fit both ways, OpenCV pads both ways, by a whole tile count where they fit.
    spare = shape[1:] % tiles
    padding = tf.where(tf.reduce_any(spare > 0), tiles - spare, 0)
    padded = tf.pad(grey, [[0, 0], [0, padding[0]], [0, padding[1]]], mode="REFLECT")
    tile_px = tf.shape(padded)[1:] // tiles

    def table_start(tile_row: tf.Tensor, tile_column: tf.Tensor) -> tf.Tensor:
        row_start = tf.range(shape[0])[:, None, None] * tiles[0] + tile_row[None, :, None]
        return row_start * tiles[1] * GREY_LEVELS + tile_column * GREY_LEVELS

    own_tile = [tf.range(tiles[axis] * tile_px[axis]) // tile_px[axis] for axis in (0, 1)]
    counts = tf.math.unsorted_segment_sum(
        tf.ones_like(padded),
        table_start(*own_tile) + padded,
        shape[0] * tf.reduce_prod(tiles) * GREY_LEVELS,
    )
    tables = _lookup_tables(tf.reshape(counts, [-1, GREY_LEVELS]), tf.reduce_prod(tile_px), clip)

    above, below, down = _nearest_tiles(shape[1], tile_px[0], tiles[0])
    left, right, across = _nearest_tiles(shape[2], tile_px[1], tiles[1])

    def along_row(tile_row: tf.Tensor) -> tf.Tensor:
        first, second = (tf.gather(tables, table_start(tile_row, c) + grey) for c in (left, right))
        return first + (second - first) * across

    upper = along_row(above)
    return tf.round(upper + (along_row(below) - upper) * down[:, None])


def _lookup_tables(counts: tf.Tensor, area_px: tf.Tensor, clip: float) -> tf.Tensor:
    """Each tile's map from grey level to grey level, flattened, from `[tiles, 256]` histograms."""
    limit = tf.maximum(tf.cast(clip * tf.cast(area_px, tf.float64) / GREY_LEVELS, tf.int32), 1)
    clipped = tf.minimum(counts, limit)
    excess = area_px - tf.reduce_sum(clipped, axis=1, keepdims=True)
    # What does not share out evenly goes to levels at equal steps, from black upwards.
    rest = excess % GREY_LEVELS
    step = GREY_LEVELS // tf.maximum(rest, 1)
    level = tf.range(GREY_LEVELS)
    bonus = tf.cast((level % step == 0) & (level // step < rest), tf.int32)
    cumulative = tf.cumsum(clipped + excess // GREY_LEVELS + bonus, axis=1)
    scale = (GREY_LEVELS - 1) / tf.cast(area_px, tf.float32)
    return tf.reshape(tf.round(tf.cast(cumulative, tf.float32) * scale), [-1])


def _nearest_tiles(
    length_px: tf.Tensor, tile_px: tf.Tensor, tiles: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For each pixel along an axis: the tiles before and after it, and the weight of the second."""
    position = tf.cast(tf.range(length_px), tf.float32) / tf.cast(tile_px, tf.float32) - 0.5
    before = tf.cast(tf.floor(position), tf.int32)
    return tf.maximum(before, 0), tf.minimum(before + 1, tiles - 1), position - tf.floor(position)
