"""What belongs to the whole process: the environment, logs, threads, fork and exit."""
