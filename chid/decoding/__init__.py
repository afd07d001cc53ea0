"""From a table of scores to answers. Nothing here knows which model made the scores."""
