"""Questions about a model file, answered without the runtime."""
