"""Making the pipeline's own Python, and running a job in it."""
