"""What the diagnosis finds, and how long it takes."""
