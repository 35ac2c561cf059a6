"""Growing a tree: pools of candidates, sample weights, votes, exits and when to stop."""
