"""Element-wise expression trees, and the code generator that runs them as one vector loop."""
