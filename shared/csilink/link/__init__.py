"""The link: from a UE's channels to its reports, and from those to what the BS knows."""
