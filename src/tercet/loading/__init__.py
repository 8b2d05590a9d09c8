"""Jobs and their inputs from files, for the command line and the worker."""
