"""Each queue as its users would write it. The `with_` modules run in their own environments."""
