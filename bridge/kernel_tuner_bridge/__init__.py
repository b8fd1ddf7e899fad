"""The ZeroMQ bridge between the core and hosts in other languages."""
