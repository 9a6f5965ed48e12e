"""Slopes whose scales the data set: the adaptive prior and the horseshoe, without a compile."""
