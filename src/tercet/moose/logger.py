"""The logger that Moose programs configure. Tercet itself writes nothing to it."""

import logging


def get_logger() -> logging.Logger:
    return logging.getLogger("moose")
