"""The language of kernels: scalar expressions, lazy tensors, statements, loops.

Nothing here knows of PyTensor or LLVM.
"""
