"""Translations of scikit-learn."""
