"""One training loop, what it trains, and the stages that turn a data set into a model."""
