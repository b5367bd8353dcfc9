"""All that opens a file of an earlier format, and nothing else.

Format 1 is that of the release 0.1, format 2 of 0.2 and format 3 of 0.3. ``tests/released`` keeps
samples of each. ``retired`` lets pickle find the private classes that they name, and the other
modules bring an estimator's state up to date.
"""
