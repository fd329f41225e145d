"""An event-sourced scheduler for shared batch and GPU clusters."""
