"""A model behind HTTP. Only `settings` imports without the serve extra."""
