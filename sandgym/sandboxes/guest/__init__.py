"""The program that is PID 1 in every sandbox. The host sends it as source, so no image holds it.

It uses the standard library of Python 3.9 alone, and imports all of that at once, because an agent with
root may delete the rest. The host imports only `frames`, `caches` and `content`, which need no Linux.
"""
