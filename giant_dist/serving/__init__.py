"""A stored model at work: one question, a nightly batch, or behind MLflow. Free of torch."""
