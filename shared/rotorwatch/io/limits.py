"""Limits on what the readers load into memory. WAV, `.npy` and TDMS are read in blocks and have no size limit."""

from rotorwatch.errors import BadInput

SUPPORTED_FORMATS_HINT = "Rotorwatch reads delimited text, WAV, MATLAB, TDMS, UFF 58, .npy, .npz, Parquet and .xlsx"
MAX_FILE_BYTES = 2**30  # uncompressed, for a format that is loaded whole
MAX_WORKBOOK_BYTES = 2**29  # uncompressed
MAX_CHANNELS = 1024
MAX_SHEET_CELLS = 20_000_000  # from A1 to the last used cell


def check_size(byte_count: int, limit_bytes: int = MAX_FILE_BYTES) -> None:
    if byte_count > limit_bytes:
        raise BadInput(
            f"the uncompressed size is at least {byte_count / 2**20:,.0f} MiB, and the limit is "
            f"{limit_bytes / 2**20:,.0f} MiB. Split the file, or save it as WAV or .npy, which have no limit"
        )
