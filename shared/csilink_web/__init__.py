"""What the UE and BS services share: settings, limits, errors, health and metrics."""
