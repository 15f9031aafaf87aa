"""The loop that rewrites, checks, and then accepts, bans or retries."""
