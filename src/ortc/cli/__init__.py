"""The commands. Each module parses, calls and prints; heavy imports wait for the call."""
