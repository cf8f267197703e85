"""Feedback over time: a sender for the UEs, a receiver for the BS, and what each remembers."""
