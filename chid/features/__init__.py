"""From text to model inputs: tokenise once, cache, then cut windows batch by batch."""
