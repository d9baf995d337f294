"""Execution providers: which there are, how each is added, and why one fails."""
