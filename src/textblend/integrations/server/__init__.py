"""Serve a model over HTTP.

`app` has the routes, `protocol` the JSON that they take and give, and `process` runs the server.
Only `settings` can be imported without the serve extra.
"""
