"""Relation and attribute extraction: `IEReader`, and the tags that `ErnieFcIe` learns."""
