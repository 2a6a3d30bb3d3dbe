"""Reads corpus files as pages."""
