"""The four pipeline stages. Each maps a batch of records to a batch of records."""
