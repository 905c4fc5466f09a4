"""The parts of `paper.py`, which reruns the Born Identity Network paper."""
