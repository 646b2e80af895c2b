"""Data sets, manifests, splits and the phantom."""
