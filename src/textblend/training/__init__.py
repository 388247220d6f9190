"""The training loop, and the batches, schedule, clock and device that it runs with."""
