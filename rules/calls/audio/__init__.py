"""Translations of the libraries that read sound and take its spectrum."""
