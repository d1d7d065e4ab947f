"""The feature schema, and its extraction from captures."""
