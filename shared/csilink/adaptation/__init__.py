"""The rest of a CSI report: the rank that the UE chooses, and the CQI."""
