"""Scans and masks with their geometry, cohorts of them, and the phantom."""
