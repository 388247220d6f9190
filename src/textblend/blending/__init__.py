"""Teachers, the transfer set and the pipeline that turns them into a student."""
