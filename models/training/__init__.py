"""From prepared volumes to a network's weights."""
