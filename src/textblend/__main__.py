"""`python -m textblend`."""

from textblend.cli import main

if __name__ == "__main__":
    main()
