"""Types, placements, graphs, source locations and errors: what every other layer speaks."""
