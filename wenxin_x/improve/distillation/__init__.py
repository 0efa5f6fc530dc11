"""`wenxin_x.distill`: an ordinary run whose rows also hold what a teacher makes of them."""
