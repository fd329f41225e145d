"""Teams that borrow, reclaim and preempt, on a real embedded service."""
