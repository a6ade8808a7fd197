"""The commands behind ./dev, which runs them inside the pinned environment."""
