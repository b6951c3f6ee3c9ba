"""Records in; predictions, dead letters and lessons out. No input or output happens here."""
