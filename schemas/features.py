"""The features of a record, which is one volume. `schema.pbtxt` describes them to TFX."""

from enum import StrEnum

PATIENT = "patient"
SEQUENCE = "sequence"
SPACING = "spacing"  # mm between slices, rows and columns
IMAGE = "image"  # a serialised float32 tensor [slices, rows, columns]
MASK = "mask"  # a serialised uint8 tensor of innermost labels, of the image's shape
FOLD = "fold"  # the fold whose network never saw it, where it is scored by folds; else -1
LABELLED = "labelled"  # 0 or 1 for each `Label`: whether the data set labels it
EXPOSURE = "exposure"

# What Transform makes of IMAGE and MASK, as serialised tensors: see `models.preprocessing`.
PREPARED_IMAGE = "prepared_image"
PREPARED_SHARES = "prepared_shares"


class Exposure(StrEnum):
    """Whether any scan of this patient, in any sequence, is trained on."""

    SEEN = "seen"
    UNSEEN = "unseen"


class Split(StrEnum):
    SOURCE = "source"
    ADAPT = "adapt"
    TEST = "test"
