"""From the logical graph to bytecode for each party, one pass a file."""
