"""`python -m perceptide`."""

from perceptide.cli.main import main

main(prog_name="perceptide")
