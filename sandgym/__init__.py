"""Gymnasium environments for LLM agents. Importing the package registers them."""

__version__ = "0.1.0"
