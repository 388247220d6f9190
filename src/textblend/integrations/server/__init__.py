"""Serve a model over HTTP.

`process` runs the server, `connection` parses HTTP, and `app` has the routes. Those that run the
model are in `service`, and the JSON that they take and give is in `protocol`. Only `settings` can
be imported without the serve extra.
"""
