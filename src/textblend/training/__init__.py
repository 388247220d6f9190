"""The training loop, with its schedules, time budget, checkpoints and distributed training."""
