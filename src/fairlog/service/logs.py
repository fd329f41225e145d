"""Structured logs on standard error. What a call passes as `extra` becomes fields."""

import json
import logging
import sys
from datetime import UTC, datetime
from enum import StrEnum

from aiohttp.http import HttpProcessingError

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# They log every retry with a traceback, where we log one line for the outage.
_QUIET_LIBRARIES = ("aiokafka", "faust", "mode", "redis")


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class _Formatter(logging.Formatter):
    def __init__(self, style: LogFormat) -> None:
        super().__init__()
        self._as_json = style is LogFormat.JSON

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(line | fields, default=str)
        # Escaped, so that users' text can neither forge a line nor drive a terminal.
        pairs = [f"{key}={json.dumps(value, default=str)}" for key, value in fields.items()]
        return " ".join([time, f"{level:7}", message.encode("unicode_escape").decode(), *pairs])


def set_up_logs(style: LogFormat, level: LogLevel) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(style))
    # Libraries stay at warning even when we debug: their debug lines show SASL exchanges.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("fairlog").setLevel(level.upper())
    for library in _QUIET_LIBRARIES:
        shown = level is LogLevel.DEBUG
        logging.getLogger(library).setLevel(logging.WARNING if shown else logging.CRITICAL + 1)
    logging.getLogger("aiohttp.server").addFilter(_is_not_a_malformed_request)


def _is_not_a_malformed_request(record: logging.LogRecord) -> bool:
    """aiohttp would quote its bytes, which may be a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
