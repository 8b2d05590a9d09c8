"""Running the parties, setting up their keys, and reading and writing files."""
