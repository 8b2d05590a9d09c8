"""Ring-LWE encryption for sums of products: the owner encrypts, and the evaluator multiplies."""
