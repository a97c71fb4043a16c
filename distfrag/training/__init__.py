"""The one path from the matrix to weights, which trains each fold and the final model alike.

Every heavy step is many tasks over tiles. Where tasks run and where tiles lie is up to the caller.
"""
