"""What a cluster must be told about a pipeline, beyond what a local run needs."""

import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel

from lgeseg.schemas.errors import InputError

MOUNT = "/mnt/lgeseg"
PASSWORD_VARIABLE = "LGESEG_MYSQL_PASSWORD"
TOO_OLD = "lgeseg needs Kubeflow Pipelines 2.5 or newer. Older ones give every run the same id."


class MySql(BaseModel):
    user: str
    host: str
    port: int
    database: str

    @classmethod
    def parse(cls, address: str) -> Self:
        try:
            parts = urlsplit(f"//{address}")
            database = parts.path.strip("/")
            if parts.username and parts.hostname and database and parts.password is None:
                port = parts.port or 3306
                return cls(user=parts.username, host=parts.hostname, port=port, database=database)
        except ValueError:
            pass
        raise InputError(
            "Give --mysql as USER@HOST:PORT/DATABASE. The password comes from --mysql-secret."
        )


def parse_kfp_version(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"v?(\d+)\.(\d+)(\.\d+)?", text)):
        raise InputError(f"Give --kfp-version as a release's number, such as 2.18, not {text}.")
    if (version := (int(parts[1]), int(parts[2]))) < (2, 5):
        raise InputError(TOO_OLD)
    return version


class Cluster(BaseModel):
    image: str
    claim: str
    kfp_version: tuple[int, int]
    # For each Trainer.
    gpus: int
    cpus: int
    mysql: str = ""
    mysql_secret: str = ""


class Request(BaseModel):
    """A run's parameters. Relative paths start at the volume's mount point."""

    data: list[str]
    run_folder: str
    recipe: str = "default"
    adapt_on: str = ""
    start: str = ""
    config: str = ""
