"""Line diffs, and reading and writing patches."""
