"""The experiments of the UniversalNet paper, rerun on ray-traced cities."""
