"""How well the models do on a labelled file."""
