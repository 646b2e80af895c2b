"""3D connected components in stock TensorFlow ops."""

import tensorflow as tf


def keep_largest(labels: tf.Tensor, classes: int) -> tf.Tensor:
    """Clears all but the largest face-connected piece of each label in an int32 3D volume.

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
    piece_voxels = tf.math.unsorted_segment_sum(run_voxels, piece, runs)
    largest = tf.argmax(
        tf.one_hot(run_label, classes, dtype=tf.int32) * piece_voxels[:, None],
        output_type=tf.int32,
    )
    return tf.gather(tf.where(piece == tf.gather(largest, run_label), run_label, 0), run)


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
