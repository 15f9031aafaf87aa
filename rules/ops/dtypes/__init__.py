"""Dtypes that a target lacks, carried as others."""
