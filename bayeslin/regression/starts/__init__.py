"""Where to look for a posterior's other modes. A `Target` offers these as `other_starts`."""
