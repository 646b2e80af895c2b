"""lgeseg's version. The pipeline's environment runs the code without installing it."""

VERSION = "0.2.0"
