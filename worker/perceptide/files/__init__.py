"""Files as people have them, read as records, and the loop that runs a file through the engine."""
