"""The one DAG, its local runner and the run folder."""
