"""The sizes that a network takes and gives, and how far each of its pixels looks."""
