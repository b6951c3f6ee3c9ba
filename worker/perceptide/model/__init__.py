"""The feature table, the two learners, their blend, and the Python face over them."""
