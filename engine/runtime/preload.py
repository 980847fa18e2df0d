"""What a worker of this machine's own Ray imports first."""

import gc

gc.set_threshold(100_000)  # collecting would take a quarter of the time of Tune's imports
