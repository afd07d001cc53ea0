"""Measuring predictions and explaining them. Nothing here loads Paddle."""
