"""Graphs, rules and replay. Knows no Keras, no target and, control flow aside, no op by name."""
