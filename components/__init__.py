"""TFX components and TFMA metrics: thin adapters over `models` and `analysis`."""
