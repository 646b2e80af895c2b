"""The pipeline as Kubeflow tasks, with its image and the manifests for serving."""

# It turns off a probe that Google's libraries would make, and must do so before KFP loads them.
import lgeseg.pipeline  # noqa: F401
