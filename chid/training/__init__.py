"""Training: settings, the step, the loop, and what survives a crash."""
