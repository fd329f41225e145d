"""The real scheduler on a virtual clock.

`traces` and `history` turn their input into a `script`; `engine` plays it against a pool and stands
in for the executors; `observer` watches that, or a recorded journal; `results` and `report` sum up.
"""
