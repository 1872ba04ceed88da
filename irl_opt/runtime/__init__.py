"""What every call needs of its process: a clock, progress, Ctrl-C, memory, a worker and files."""
