"""Class sets, skeletons and geometry, each defined once."""
