"""`cache=folder`: runs a callback that has no translation once for each element, and stores what it gives."""
