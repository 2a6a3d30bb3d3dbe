"""What plays the agent: model endpoints and scripted policies."""
