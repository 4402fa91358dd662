"""Writes and reads tables with PyIceberg and DuckDB.

Each line of the input is a request in JSON, and gets one line in answer. One
process serves every test, because the imports take seconds.
"""

import json
import sys
import traceback
import uuid
from importlib.resources import files

import duckdb
import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table, Transaction
from pyiceberg.table.statistics import PartitionStatisticsFile, StatisticsFile
from pyiceberg.table.update import SetPartitionStatisticsUpdate

SCHEMA = pa.schema([("id", pa.int64())])

staged: dict[str, Transaction] = {}


def rows(first: int) -> pa.Table:
    return pa.table({"id": [first, first + 1]}, schema=SCHEMA)


class Client:
    def __init__(self, uri: str, s3: dict[str, str], name: str) -> None:
        self.uri, self.s3, self.name = uri, s3, name
        properties = {}
        if s3["Endpoint"]:
            properties = {
                "s3.endpoint": s3["Endpoint"],
                "s3.region": s3["Region"],
                "s3.access-key-id": s3["AccessKey"],
                "s3.secret-access-key": s3["SecretKey"],
            }
        self.catalog = RestCatalog("lake", uri=uri, auth={"type": "noop"}, **properties)

    def table(self) -> Table:
        return self.catalog.load_table(self.name)

    def create(self, location: str, properties: dict[str, str] | None) -> None:
        self.catalog.create_table(self.name, SCHEMA, location=location or None, properties=properties or {})

    def append(self, commits: int) -> None:
        """Each commit adds the next two ids."""
        table = self.table()
        for _ in range(commits):
            table.append(rows(2 * len(table.snapshots())))

    def stage(self, location: str) -> None:
        staged[self.uri] = self.catalog.create_table_transaction(self.name, SCHEMA, location=location)
        staged[self.uri].append(rows(0))

    def commit_staged(self) -> str:
        """Returns why the catalog refused, if it did."""
        try:
            staged.pop(self.uri).commit_transaction()
        except CommitFailedException as refusal:
            return str(refusal)
        return ""

    def add_files(self, paths: list[str]) -> None:
        self.table().add_files(paths)

    def overwrite_and_expire(self) -> None:
        table = self.table()
        table.overwrite(rows(0))
        table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:-1]]).commit()

    def read(self) -> list[int]:
        return sorted(self.table().scan().to_arrow()["id"].to_pylist())

    def branch_and_tag(self) -> None:
        """Only the branch leads to its data file."""
        table = self.table()
        first = table.snapshots()[0].snapshot_id
        table.manage_snapshots().create_tag(first, "first").create_branch(first, "audit").commit()
        table.append(rows(-2), branch="audit")

    def add_statistics(self) -> None:
        table = self.table()
        common = {"snapshot_id": table.metadata.current_snapshot_id, "file_size_in_bytes": 4}
        paths = [f"{table.location()}/metadata/{uuid.uuid4()}.stats" for _ in range(2)]
        for path in paths:
            with table.io.new_output(path).create() as out:
                out.write(b"PFA1")
        of_table = StatisticsFile(statistics_path=paths[0], file_footer_size_in_bytes=0, blob_metadata=[], **common)
        table.update_statistics().set_statistics(of_table).commit()
        of_partitions = PartitionStatisticsFile(statistics_path=paths[1], **common)
        self.catalog.commit_table(table, (), (SetPartitionStatisticsUpdate(partition_statistics=of_partitions),))

    def delete_row(self, id: int) -> None:
        """DuckDB writes position deletes, where PyIceberg would rewrite the data."""
        switches = ("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions")
        with duckdb.connect(config=dict.fromkeys(switches, False)) as db:
            for name in ("avro", "httpfs", "iceberg"):
                folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
                db.load_extension(str(folder / f"{name}.duckdb_extension"))
            if endpoint := self.s3["Endpoint"]:
                scheme, host = endpoint.split("://")
                db.execute(
                    "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, REGION ?, ENDPOINT ?, USE_SSL ?, URL_STYLE 'path')",
                    [self.s3["AccessKey"], self.s3["SecretKey"], self.s3["Region"], host, scheme == "https"],
                )
            db.execute(
                f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{self.uri}', AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')"
            )
            db.execute(f"DELETE FROM lake.{self.name} WHERE id = {id}")

    def references(self) -> dict[str, list[str]]:
        """Which file names which, from the current metadata file down."""
        table = self.table()
        metadata = table.metadata
        top = [line.metadata_file for line in metadata.metadata_log]
        top += [s.statistics_path for s in [*metadata.statistics, *metadata.partition_statistics]]
        names = {table.metadata_location: top + [s.manifest_list for s in metadata.snapshots]}
        for snapshot in metadata.snapshots:
            manifests = snapshot.manifests(table.io)
            names[snapshot.manifest_list] = [m.manifest_path for m in manifests]
            for m in manifests:
                names[m.manifest_path] = [e.data_file.file_path for e in m.fetch_manifest_entry(table.io, discard_deleted=False)]
        return names


for line in sys.stdin:
    request = json.loads(line)
    try:
        client = Client(request["uri"], request["s3"], request["table"])
        answer = {"result": getattr(client, request["method"])(*request["args"] or [])}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), flush=True)
