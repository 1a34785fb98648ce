"""Reading the files that people have. Nothing here knows of Spark: each runs inside one task."""
