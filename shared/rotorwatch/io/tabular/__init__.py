"""From rows of cells to channels: headers, cell types and time columns."""
