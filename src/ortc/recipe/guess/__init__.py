"""Guessing what nobody said of a model's values, and checking the guess against a trial.

The graph is asked first. A trial is run only when a question is left that it can answer.
"""
