"""An encrypted value is kept as a formula, and encrypted only when it is revealed.

Both sides first do in the clear all that they can, so a chain of linear ops takes one product.
"""
