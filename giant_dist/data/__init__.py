"""From a data set's tables to arrays, and from arrays to batches."""
