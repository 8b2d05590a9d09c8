"""From LLVM text to running code: the processor, the kernel cache and the thread pool."""
