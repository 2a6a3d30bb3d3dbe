"""Run folders: their format, reader, writer and measures."""
