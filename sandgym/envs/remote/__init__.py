"""`ray=`: episodes that are stepped here, and played on the nodes of a Ray cluster."""
