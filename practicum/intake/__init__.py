"""What users bring besides their data: questions and logs, in the forms that they have them."""
