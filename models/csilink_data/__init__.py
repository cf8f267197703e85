"""Where training and test channels come from."""
