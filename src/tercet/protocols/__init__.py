"""The protocols, each written once from a global view, and fixed-point maths above them."""
