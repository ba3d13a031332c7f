"""How an operator gets its fake kernel, its derivatives and its place in a trace."""
