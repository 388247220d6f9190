"""Train several models on the same data, and compare their accuracy, speed and size."""
