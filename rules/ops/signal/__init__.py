"""Audio front ends and sequence losses."""
