"""One cell in closed loop: what each kind of feedback buys in throughput."""
