"""The workflows behind the commands. They return results and print nothing."""
