"""The ranges of values that a network takes and gives."""
