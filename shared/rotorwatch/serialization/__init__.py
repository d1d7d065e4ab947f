"""The formats of messages and stored state."""
