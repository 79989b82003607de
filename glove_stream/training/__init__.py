"""The model, its kernels and the choice of cells to train on."""
