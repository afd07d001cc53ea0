"""From a model and a data file to scores: in Paddle, or from an export without it."""
