"""The command line: one module for each command, which imports heavy things only when it runs."""
