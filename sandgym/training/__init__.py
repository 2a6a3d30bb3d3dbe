"""The token path, which every trainer's adapter uses."""
