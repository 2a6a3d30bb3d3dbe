"""What a Python project needs for its tests to run, and the image that has it."""

from sandgym.tasks.projects.settings import ProjectSettings, project_settings

__all__ = ["ProjectSettings", "project_settings"]
