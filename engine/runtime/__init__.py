"""All of Ray: starting or joining it, its nodes, and Tune and Train as the launchers."""
