"""What the node has and how busy it is: CPUs, memory, GPUs and load sensors."""
