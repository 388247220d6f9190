"""The textblend command."""
