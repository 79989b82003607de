"""A pretrained model whose vectors the table is fitted to."""
