"""The `fairlog` command: one module for each group of subcommands, loaded on demand."""
