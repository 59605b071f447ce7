"""Graph rewrites and the search among them. Nothing here changes a model: `qnnlint.fix` applies what is planned."""
