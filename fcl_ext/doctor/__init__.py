"""What ``fcl doctor`` checks and times. Private, and in need of torch alone."""
