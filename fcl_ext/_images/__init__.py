"""What the harness and the diagnosis both stand on: images, their views, and encoders."""
