"""Each model in PyMC. `model.py` is the way in; every other module here imports PyMC."""
