"""Which problems follow from others, and which of the rest comes first."""
