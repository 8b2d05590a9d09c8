"""The protocols, each written once from a global view, and fixed-point maths above them.

Parts move only in `shares`, `sharing`, `keeping`, `shuffling`, `joining`, `verdicts`, `clear` and
`encrypted`, which say why their messages show nothing more than is declared. Every other protocol
composes those moves, in steps that shapes and intervals alone decide, so it is as private as they.
"""
