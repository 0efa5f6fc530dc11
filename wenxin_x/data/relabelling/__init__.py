"""`--corrections`: a table that a person has filled in changes labels while the data is read."""
