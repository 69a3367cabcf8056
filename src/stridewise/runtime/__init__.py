"""What belongs to the process: its threads, memory, caches, files and late imports."""
