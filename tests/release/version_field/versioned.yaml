method: versioned.py:train
