"""What any stage needs of the machine: compiled kernels, threads and durable files."""
