"""Reads models and example inputs from disk, and writes results there."""
