"""The one DAG, its local runner and the run folder."""

import os

# Google's client libraries, which TFX and Beam load, otherwise probe a cloud metadata address.
os.environ.setdefault("NO_GCE_CHECK", "true")
