"""From what a model wrote to the calls that it asks for."""
