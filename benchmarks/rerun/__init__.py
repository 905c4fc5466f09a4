"""The parts of `paper.py` and `adni.py`, which rerun the Born Identity Network paper."""
