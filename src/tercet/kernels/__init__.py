"""The kernels that bytecode calls. Each has a plain NumPy reference and checks nothing."""
