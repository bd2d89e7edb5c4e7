"""The contrast operators, and the steps that they share with the estimators."""

from fcl_ext.ops.contrast import operators  # noqa: F401
