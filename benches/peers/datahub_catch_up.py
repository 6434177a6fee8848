"""Reads every run and its activities with DataHub's Fabric client, as its ingestion does.

Usage: datahub_catch_up.py URL TOKEN. Prints the runs, the seconds and the peak KiB as JSON.
"""

import json
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlparse

from datahub.ingestion.source.fabric.common import base_client
from datahub.ingestion.source.fabric.common.auth import FabricAuthHelper
from datahub.ingestion.source.fabric.data_factory.client import FabricDataFactoryClient


class FixedToken(FabricAuthHelper):
    """Signs in with the simulator's token, and so never calls Entra."""

    def __init__(self, token: str) -> None:
        self.token = token

    def get_bearer_token(self, scope: str | None = None) -> str:
        return self.token


def read_peak_kib() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


def main(url: str, token: str) -> None:
    if urlparse(url).hostname != "127.0.0.1":
        sys.exit("URL must name a simulator on 127.0.0.1")
    base_client.FABRIC_API_BASE_URL = f"{url}/v1"
    client = FabricDataFactoryClient(FixedToken(token))
    now = datetime.now(UTC)
    since = now - timedelta(weeks=8)

    # Python's start-up and DataHub's imports are excluded from the measured time.
    started_at, run_count = time.perf_counter(), 0
    for workspace in client.list_workspaces():
        if workspace.type != "Workspace":
            continue
        for pipeline in client.list_items(workspace.id, "DataPipeline"):
            for run in client.get_pipeline_runs(workspace.id, pipeline.id, since):
                run_count += bool(client.query_activity_runs(workspace.id, run.id, since, now))
    seconds = time.perf_counter() - started_at
    print(json.dumps({"runs": run_count, "seconds": seconds, "peak_kib": read_peak_kib()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
