"""What is common to the mapping of loop nests onto GPUs and CPUs."""
