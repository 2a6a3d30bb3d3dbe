"""The Docker and Podman back ends."""
