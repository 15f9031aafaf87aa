"""Translations of albumentations, by class. Each follows what the release does, not what its documentation says."""
