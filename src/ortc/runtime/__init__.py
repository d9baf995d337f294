"""Sessions and values, over ortc.raw."""
