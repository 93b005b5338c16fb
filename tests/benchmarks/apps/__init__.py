"""What runs in producers and workers, each system in its own environment."""
