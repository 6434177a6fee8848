"""Serves the series of a saved scrape with Python's prometheus_client.

Usage: python_exporter.py FILE. Prints its loopback port, and serves until its input closes.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector


class SavedScrapeCollector(Collector):
    """Parses the samples in advance, so that a scrape measures only the encoding."""

    def __init__(self, exposition: str) -> None:
        self.families = list(text_string_to_metric_families(exposition))

    def collect(self) -> Iterable[Metric]:
        return self.families


def main(file: str) -> None:
    registry = CollectorRegistry()
    registry.register(SavedScrapeCollector(Path(file).read_text()))
    server, _ = start_http_server(0, "127.0.0.1", registry)
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
