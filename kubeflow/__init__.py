"""The pipeline as Kubeflow tasks, with its image and the manifests for serving."""
