"""Task readers, the task generator and the starter tasks."""
