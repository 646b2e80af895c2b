"""Preprocessing, augmentation, networks, training and export, in TensorFlow and Keras 3."""
