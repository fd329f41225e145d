"""The scheduling rules written out a second time, slowly and with no index, to judge the engine.

It shares the engine's facts, deadlines and matching of labels and taints, and none of its
arithmetic, searches, placement or rounds.
"""
