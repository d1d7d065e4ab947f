"""`rotorwatch dataset`."""

import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import click

from rotorwatch.errors import BadInput, TryLater
from rotorwatch.io import datasets, read_channels
from rotorwatch_services.cli.train import show_progress_bar

CWRU_URL = "https://engineering.case.edu/sites/default/files"
MAX_ATTEMPTS = 4
BACKOFF_STEP_SECONDS = 1.0  # multiplied by the number of failed attempts
_SOCKET_TIMEOUT_SECONDS = 60
_MAX_DOWNLOAD_BYTES = 64 << 20  # several times the largest record
_PERMANENT_STATUSES = (401, 403, 404)
_MANIFEST_WRITERS = {
    "cwru": datasets.write_cwru_manifests,
    "xjtu-sy": datasets.write_xjtu_manifests,
    "uconn": datasets.write_uconn_manifests,
}


@click.command()
@click.argument("name", type=click.Choice(list(_MANIFEST_WRITERS)))
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--url", default=CWRU_URL, show_default=True, help="The base URL of the CWRU files, or of a mirror.")
def command(name: str, directory: Path, url: str) -> None:
    """Write manifests for a public data set in DIRECTORY.

    `cwru` is first downloaded from Case Western Reserve University; run it again to resume. `xjtu-sy` and `uconn` must
    already be extracted in DIRECTORY, in their published layout.
    """
    if name == "cwru":
        if not url.startswith(("http://", "https://")):
            raise BadInput(f"--url: {url!r} must start with http:// or https://")
        directory.mkdir(parents=True, exist_ok=True)
        missing_files = [file_name for file_name in datasets.CWRU_FILES if not (directory / file_name).exists()]
        with show_progress_bar("Downloading CWRU") as advance_progress:
            for file_name in missing_files:
                _download_recording(f"{url.rstrip('/')}/{file_name}", directory / file_name)
                advance_progress(1 / len(missing_files))
    for manifest_path in _MANIFEST_WRITERS[name](directory):
        click.echo(f"Wrote {manifest_path}")


def _download_recording(url: str, path: Path) -> None:
    """Create `path` only if the download parses as a recording: servers truncate transfers, or send error pages."""
    partial_path = path.with_suffix(".part")
    for attempt in range(MAX_ATTEMPTS):
        time.sleep(attempt * BACKOFF_STEP_SECONDS)
        request = Request(url, headers={"User-Agent": "rotorwatch"})
        try:
            with urlopen(request, timeout=_SOCKET_TIMEOUT_SECONDS) as response:
                content = response.read(_MAX_DOWNLOAD_BYTES)
                if response.length:
                    raise HTTPException(f"the transfer ended with {response.length:,} bytes missing")
            partial_path.write_bytes(content)
            read_channels(partial_path)
        except (OSError, HTTPException, BadInput) as error:
            partial_path.unlink(missing_ok=True)
            last_error = error
            if isinstance(error, HTTPError) and error.code in _PERMANENT_STATUSES:
                break
        else:
            partial_path.replace(path)
            return
    raise TryLater(f"cannot download {url}: {last_error}. Run the command again to resume, or pass a mirror as --url.")
