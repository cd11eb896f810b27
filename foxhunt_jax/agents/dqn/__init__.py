"""A branching, dueling, double DQN with a C51 head, and its optional heads."""
