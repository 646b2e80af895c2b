"""The results folder and its records."""
