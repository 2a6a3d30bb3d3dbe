"""The episode loop, the two action spaces, and the environments built on them."""
