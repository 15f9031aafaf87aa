"""Resizing, cropping, colours and boxes."""
