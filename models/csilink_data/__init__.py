"""Simulated channels: traced or drawn with Sionna, kept as lists, and summed for any panel."""
