"""What a model is, and how one is found and compiled."""
