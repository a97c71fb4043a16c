"""`python -m distfrag`."""

from distfrag.cli import main

if __name__ == "__main__":
    main()
