"""What is stored on disk. Nothing here imports torch, Spark or Ray."""
