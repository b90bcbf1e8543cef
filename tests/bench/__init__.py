"""The benchmark. Start at run.py."""
