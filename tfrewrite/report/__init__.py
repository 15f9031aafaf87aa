"""What the user is told: findings, notes, errors and warnings."""
