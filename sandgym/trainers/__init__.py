"""One thin adapter a trainer."""
