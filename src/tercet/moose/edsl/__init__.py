"""The language in which Moose programs are written, and its tracer."""
