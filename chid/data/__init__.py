"""Reading ChID's files. Every layout becomes a `Dataset` here."""
