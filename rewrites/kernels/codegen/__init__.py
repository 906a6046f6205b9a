"""From scheduled statements to the text of an LLVM module, vectorised explicitly."""
