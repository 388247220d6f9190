"""From users' files to texts and labels. Nothing here imports torch."""
