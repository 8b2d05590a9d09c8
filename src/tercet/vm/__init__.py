"""Bytecode, its verifier, and the machine that runs one party as a fiber."""
