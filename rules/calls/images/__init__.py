"""Translations of the libraries that read and transform images."""
