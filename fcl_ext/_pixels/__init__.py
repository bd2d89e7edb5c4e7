"""Measures of pixels that the filters and the diagnosis share. They need torch alone."""
