"""Pixel layouts; and pictures, animations and video, read and written as streams of frames."""
