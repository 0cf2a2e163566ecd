"""GPU targets and cards, and which of them a tree has kernels for."""
