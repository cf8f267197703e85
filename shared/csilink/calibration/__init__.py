"""The gain, the phase and the delay of each of an array's ports, and how they are found."""
