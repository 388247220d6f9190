"""textblend lm: train, evaluate, parse, find-rate and import.

Each command imports the modules that need torch only after it has checked its arguments, so that
`--help` and mistakes are answered at once.
"""
