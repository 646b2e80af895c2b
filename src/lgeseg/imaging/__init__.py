"""Scans and masks with their geometry, and their file formats."""
