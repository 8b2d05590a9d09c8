"""The predictors' default dtypes."""

from tercet.moose.computation import dtypes

DEFAULT_FIXED_DTYPE = dtypes.fixed(24, 40)
DEFAULT_FLOAT_DTYPE = dtypes.float64
