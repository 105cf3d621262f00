"""The instrument's faults, found in one acquisition and removed from it.

model       what the faults do to the exposures, and how to say so
scenes      what the readings of an unknown scene are like
edges       and what its picture is like
likelihood  the residuals that no sound instrument leaves, and their weights
fit         which faults the evidence supports, and their sizes
triggers    where a value was lost or added
screen      a quick test that spares sound acquisitions the fit
"""
