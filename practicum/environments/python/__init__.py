"""A stateful Python interpreter, for maths and for data analysis."""
