"""3D connected components in stock TensorFlow ops."""

import tensorflow as tf

# The least that a piece beyond a gap may be, as a share of the largest. Where a blank slice
# explains the gap, a piece as small as the cavity at the apex is believed.
_LEAST_BEYOND_GAP = 0.05
_LEAST_BEYOND_BLANK = 0.002


def largest_component(inside: tf.Tensor) -> tf.Tensor:
    """The largest face-connected piece of a boolean volume."""
    piece, _, voxels = _components(tf.cast(inside, tf.int32))
    return inside & (piece == tf.argmax(voxels, output_type=tf.int32))


def keep_largest(labels: tf.Tensor, classes: int, has_blank: tf.Tensor = False) -> tf.Tensor:
    """Clears all but the largest piece of each label in an int32 volume, and its continuation.

    A blank or spoilt slice cuts a structure in two. The other part is known by lying in line with
    the largest piece, in slices that this does not reach.
    """
    piece, piece_label, voxels = _components(labels)
    by_label = tf.one_hot(piece_label, classes, dtype=tf.int32) * voxels[:, None]
    largest = tf.gather(tf.argmax(by_label, output_type=tf.int32), piece_label)
    is_largest = tf.range(tf.size(voxels)) == largest
    size = tf.cast(voxels, tf.float32)
    least = tf.where(has_blank, _LEAST_BEYOND_BLANK, _LEAST_BEYOND_GAP)
    is_rival = ~is_largest & (size > least * tf.gather(size, largest))

    def continues() -> tf.Tensor:
        own = tf.one_hot(labels, classes)
        main = own * tf.cast(tf.gather(is_largest, piece), tf.float32)[..., None]
        # Towards the apex, the wall lies in line with the hole in its own ring.
        outline = tf.reduce_max(main, 0)
        footprint = tf.sign(tf.cumsum(outline, 1) * tf.cumsum(outline, 1, reverse=True))
        beside, in_line = (
            tf.math.unsorted_segment_sum(tf.reduce_sum(own * where, -1), piece, tf.size(voxels))
            for where in (tf.reduce_max(main, [1, 2], keepdims=True), footprint)
        )
        return is_rival & (beside == 0) & (in_line > size / 3)

    kept = is_largest | tf.cond(tf.reduce_any(is_rival), continues, lambda: is_rival)
    return tf.gather(tf.where(kept, piece_label, 0), piece)


def _components(labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each voxel's piece, and each piece's label and size. Background's pieces have size 0.

    The graph's nodes are runs of equal voxels along a row, of which there are few.
    """
    starts = labels != tf.pad(labels, [[0, 0], [0, 0], [1, 0]], constant_values=-1)[..., :-1]
    run = tf.reshape(tf.cumsum(tf.reshape(tf.cast(starts, tf.int32), [-1])) - 1, tf.shape(labels))
    run_label = tf.boolean_mask(labels, starts)
    runs = tf.size(run_label)

    ends: list[list[tf.Tensor]] = [[], []]
    every, earlier, later = slice(None), slice(None, -1), slice(1, None)
    for a, b in ((earlier, later), ((every, earlier), (every, later))):
        # Two runs that touch do so where one of them starts.
        touch = tf.where((labels[a] == labels[b]) & (labels[a] > 0) & (starts[a] | starts[b]))
        ends[0].append(tf.gather_nd(run[a], touch))
        ends[1].append(tf.gather_nd(run[b], touch))
    piece = _join(runs, tf.concat(ends[0], 0), tf.concat(ends[1], 0))

    run_voxels = tf.math.unsorted_segment_sum(tf.ones_like(run), run, runs)
    voxels = tf.math.unsorted_segment_sum(tf.where(run_label > 0, run_voxels, 0), piece, runs)
    return tf.gather(piece, run), run_label, voxels


def _join(nodes: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """For each node, the lowest node that edges connect it to (Shiloach and Vishkin's hooking)."""

    def hook(parent: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        a, b = tf.gather(parent, first), tf.gather(parent, second)
        lowest = tf.math.unsorted_segment_min(tf.minimum(a, b), tf.maximum(a, b), nodes)
        hooked = tf.minimum(parent, lowest)
        jumped = tf.gather(hooked, hooked)
        return jumped, tf.reduce_any(jumped != parent)

    parent, _ = tf.while_loop(
        lambda _, changed: changed,
        hook,
        (tf.range(nodes), tf.constant(True)),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([])),
    )
    return parent
