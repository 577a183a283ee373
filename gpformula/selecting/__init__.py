"""The whole selection on arrays, under every interface."""
