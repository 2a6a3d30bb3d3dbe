"""What reads run folders: comparison, rescoring, exports and the report."""
