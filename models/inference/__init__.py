"""From a prepared volume and a network to labels."""
