"""Answers to an operator's questions, from the files alone."""
