"""What users state about their plant: the fleet file and vendor mappings."""
