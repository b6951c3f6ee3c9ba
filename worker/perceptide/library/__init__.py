"""The models as River classifiers."""
