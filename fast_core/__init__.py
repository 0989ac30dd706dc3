"""The FaST method as a library. It knows nothing of pages or SQL."""

VERSION = "0.3.0"  # Part of every result's fingerprint, so raise it when results change.
