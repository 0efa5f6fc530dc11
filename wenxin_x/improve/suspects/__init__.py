"""`suspects`: the rows whose label a model that has not seen them finds least likely."""
