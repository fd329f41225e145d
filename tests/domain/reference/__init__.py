"""The scheduling rules written out a second time, slowly and with no index, to judge the engine.

It takes only facts from a pool, and shares no arithmetic, search or placement with it.
"""
