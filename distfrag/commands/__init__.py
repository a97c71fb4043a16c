"""What each command does with a model or with images, for the command line and for Python."""
