"""A task's Python files, compiled once, so that no test run compiles them again.

`compiler` compiles them in an empty sandbox, `store` keeps the results on the host, and `supply` lays a
task's share in its sandboxes. There `hook` hands Python a result in place of compiling the same bytes.
"""
