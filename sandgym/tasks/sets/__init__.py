"""Work on whole sets of tasks: finding near-duplicates, splitting, choosing by metadata, and writing."""
