"""A real local table of each format, behind the same few verbs."""

import shutil
from pathlib import Path
from urllib.parse import quote

from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog


class Delta:
    def __init__(self, folder: Path):
        self.path = folder / "sales" / "orders"
        self.uri = f"delta://{quote(str(self.path))}"

    def replace(self, data, partition=None):
        write_deltalake(self.path, data, mode="overwrite", schema_mode="overwrite", partition_by=partition)

    def append(self, data):
        write_deltalake(self.path, data, mode="append", schema_mode="merge")

    def create(self, schema):
        DeltaTable.create(self.path, schema)

    def clear(self):
        DeltaTable(self.path).delete()

    def drop(self):
        shutil.rmtree(self.path)

    def forget_earlier_versions(self):
        table = DeltaTable(self.path)
        table.create_checkpoint()
        for entry in (self.path / "_delta_log").glob("0*.json"):
            if int(entry.stem) < table.version():
                entry.unlink()

    def data_files(self):
        return list(self.path.rglob("part-*.parquet"))


class Iceberg:
    uri = "iceberg://lake/sales/orders"
    name = "sales.orders"

    def __init__(self, folder: Path):
        self.path = folder
        self.catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        self.catalog.create_namespace("sales")

    def replace(self, data, partition=None):
        table = self._fitted_to(data.schema)
        if partition and table.spec().is_unpartitioned():
            table.update_spec().add_identity(partition).commit()
        if table.current_snapshot():
            table.overwrite(data)
        else:
            table.append(data)

    def append(self, data):
        self._fitted_to(data.schema).append(data)

    def create(self, schema):
        self.catalog.create_table(self.name, schema)

    def clear(self):
        self.load().delete()

    def drop(self):
        self.catalog.drop_table(self.name)

    def forget_earlier_versions(self):
        table = self.load()
        earlier = [snapshot.snapshot_id for snapshot in table.snapshots() if snapshot != table.current_snapshot()]
        table.maintenance.expire_snapshots().by_ids(earlier).commit()

    def data_files(self):
        return list(self.path.rglob("*.parquet"))

    def load(self):
        return self.catalog.load_table(self.name)

    def _fitted_to(self, schema):
        table = self.catalog.create_table_if_not_exists(self.name, schema)
        held = [field.name for field in table.schema().fields]
        if held != schema.names:
            with table.update_schema() as update:
                update.union_by_name(schema)
                for name in set(held) - set(schema.names):
                    update.delete_column(name)
        return table
