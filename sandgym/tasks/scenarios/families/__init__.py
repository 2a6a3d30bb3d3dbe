"""The built-in families. Each is one function, which writes either twin of a pair."""
