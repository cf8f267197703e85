"""The UE service: channels in, reports out, and the link to the BS."""
