"""`wenxin_x.train`, and the path that every front end's job takes from there."""
