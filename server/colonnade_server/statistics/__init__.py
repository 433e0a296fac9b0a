"""The server's mathematics for selection and for linear models."""
