"""Video through PyAV, which is the extra `video`. Nothing imports this until a clip is met."""
