"""The Apptainer back end."""
