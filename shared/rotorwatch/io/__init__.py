"""Readers for recordings in every supported file format, and for the manifests that list them."""

from rotorwatch.io.channels import Channel, Gap, split_into_captures
from rotorwatch.io.manifests import ManifestRow, load_channel, read_manifest
from rotorwatch.io.reader import read_channels

__all__ = ["Channel", "Gap", "ManifestRow", "load_channel", "read_channels", "read_manifest", "split_into_captures"]
