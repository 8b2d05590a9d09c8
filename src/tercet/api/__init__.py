"""What users call: it joins tracing, compiling and running."""
