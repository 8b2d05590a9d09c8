"""The logical program: its dtypes, types, placements and operations."""
