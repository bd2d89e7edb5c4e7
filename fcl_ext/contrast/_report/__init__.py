"""Shows what `fcl contrast` has found: in its files, on its page and in the terminal."""
