"""Pixel layouts, and picture files."""
