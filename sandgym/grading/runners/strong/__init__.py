"""Strong mode: calls go into the sandbox, plain data comes back, and the host checks the assertions."""
