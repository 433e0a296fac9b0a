"""The mathematics that every data party does on its own columns, for selection and for linear models."""
