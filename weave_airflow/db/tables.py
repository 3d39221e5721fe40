"""The tables as they are now. A change here needs a migration, and a new REVISION."""

from sqlalchemy import JSON, Boolean, Column, Index, Integer, MetaData, String, Table, Text
from sqlalchemy.dialects import mysql

from weave_airflow.airflow_io.storage import StringID, UtcDateTime

REVISION = "0010"
VERSION_TABLE = "alembic_version_weave"
MAX_USER_NAME = 512
# On MySQL, plain text holds 64 KB, and "Ann" would be the user "ann".
LongText = Text().with_variant(mysql.LONGTEXT(), "mysql")
UserName = String(MAX_USER_NAME).with_variant(String(MAX_USER_NAME, collation="utf8mb4_bin"), "mysql")

metadata = MetaData()

# One row. Writers update it to take turns.
state = Table(
    "weave_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("installed_at", UtcDateTime, nullable=False),
    # Seals what a scan puts in XCom. Null until the first scan.
    Column("seal_key", String(64)),
    # What the last search for a DAG id in two files found.
    Column("file_search", LongText),
    # The graph has changed since its unused tables were last forgotten.
    Column("graph_is_untidy", Boolean),
)

outcome = Table(
    "weave_outcome",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("family", String(32), primary_key=True),
    Column("as_of", UtcDateTime, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("task_ids", JSON, nullable=False),
    Column("covered", JSON, nullable=False),
    Column("unchecked", JSON, nullable=False),
    # Of all that it says but its date. A scan that says the same changes only dates.
    Column("digest", String(32), nullable=False),
    Column("wrote_nothing", JSON),
    Column("by_names", JSON),
    Column("remembered", JSON),
    Column("fingerprint", String(32)),
    Column("expires_at", UtcDateTime),
)

# How many of a DAG's subjects its outcomes have checked, and left unchecked for each kind of reason, so that a count
# need not read those. A DAG has none while they are not of the same tasks.
tally = Table(
    "weave_tally",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("figures", Text, nullable=False),
)

finding = Table(
    "weave_finding",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("dag_id", StringID(), nullable=False, index=True),
    Column("task_id", StringID()),
    Column("family", String(32), nullable=False),
    Column("rule", String(64), nullable=False),
    Column("answer", String(16), nullable=False),
    Column("confidence", String(8), nullable=False),
    Column("interrupted", Boolean, nullable=False),
    Column("text", LongText, nullable=False),
    Column("evidence", JSON, nullable=False),
    Column("first_seen", UtcDateTime, nullable=False),
    # What is unchecked and open was last seen at its outcome's date, which is not copied here.
    Column("last_seen", UtcDateTime, nullable=False),
    Column("resolved_at", UtcDateTime, index=True),
    # The place of its kind in a list: high-confidence problems, low-confidence ones, unchecked. Null once resolved.
    Column("tier", Integer),
    Column("happened_at", UtcDateTime),
    Column("began_at", UtcDateTime),
    # Of what is unchecked: JSON of the task and id of each other finding that says the same, and how many in all.
    Column("others", LongText),
    Column("subjects", Integer),
    Index("ix_weave_finding_listed", "tier", "dag_id", "rule"),
)

snooze = Table(
    "weave_snooze",
    metadata,
    Column("gist", String(16), key="snooze_key", primary_key=True),
    Column("dag_id", StringID(), nullable=False, index=True),
    Column("task_id", StringID()),
    Column("family", String(32), nullable=False),
    Column("rule", String(64), nullable=False),
    Column("user_name", UserName, nullable=False),
    Column("reason", Text, nullable=False),
    Column("until", UtcDateTime, nullable=False),
)

# The problems that are the new normal. Each keeps what its rule needs of the finding, which it outlives.
acceptance = Table(
    "weave_acceptance",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("finding_id", String(16), nullable=False, index=True),
    # The finding that was accepted by name: this one, or its cause.
    Column("cause_id", String(16), nullable=False, index=True),
    Column("dag_id", StringID(), nullable=False, index=True),
    Column("task_id", StringID()),
    Column("rule", String(64), nullable=False),
    Column("evidence", JSON, nullable=False),
    Column("happened_at", UtcDateTime),
    Column("began_at", UtcDateTime),
    Column("last_seen", UtcDateTime, nullable=False),
    Column("user_name", UserName, nullable=False),
    Column("reason", Text, nullable=False),
    Column("accepted_at", UtcDateTime, nullable=False),
    sqlite_autoincrement=True,
)

# What people did about each incident.
action = Table(
    "weave_action",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident", String(16), nullable=False, index=True),
    Column("table_id", String(16)),
    Column("kind", String(16), nullable=False),
    Column("user_name", UserName, nullable=False),
    Column("reason", Text),
    Column("done_at", UtcDateTime, nullable=False),
    sqlite_autoincrement=True,
)

# No foreign key: a finding such as "its scan is overdue" is made as the report is read, and can be marked too.
read_mark = Table(
    "weave_read_mark",
    metadata,
    Column("user_name", UserName, primary_key=True),
    Column("finding_id", String(16), primary_key=True, index=True),
    Column("read_at", UtcDateTime, nullable=False),
)

# A message holds no text. It is put into words when it is fetched, from what its reader may see at that time.
message = Table(
    "weave_message",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("user_name", UserName, nullable=False, index=True),
    Column("kind", String(16), nullable=False),
    Column("dag_id", StringID()),
    Column("run_id", StringID()),
    Column("finding_ids", JSON, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    sqlite_autoincrement=True,
)

# The run ends that have been evaluated, so that each is evaluated once.
run_end = Table(
    "weave_run_end",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("ended_at", UtcDateTime, nullable=False, index=True),
)

# The four texts are JSON of the values in model/measurement.py, so those may only gain fields that have defaults.
measurement = Table(
    "weave_measurement",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("run_id", StringID(), primary_key=True),
    Column("task_id", StringID(), primary_key=True),
    Column("map_index", Integer, primary_key=True, autoincrement=False),
    Column("task_instance_id", String(36), nullable=False),
    Column("taken_at", UtcDateTime, nullable=False, index=True),
    Column("counts", LongText, nullable=False),
    Column("sketches", LongText),
    Column("observed", LongText),
    Column("batches", LongText),
)

# These four are the graph. Their columns are the fields of model/across/graph.py.
graph = Table(
    "weave_graph",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("fingerprint", String(32), nullable=False),
    Column("as_of", UtcDateTime, nullable=False),
    Column("unseen", JSON, nullable=False),
)

node = Table(
    "weave_table",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("label", Text, nullable=False),
    Column("database_name", Text, nullable=False),
    Column("conn_id", StringID()),
    Column("table_columns", JSON),
    Column("is_view", Boolean, nullable=False),
    Column("other_ids", JSON, nullable=False),
    # Its last known writer, which stays when that has gone, and since when it has had none.
    Column("writer_dag_id", StringID()),
    Column("writer_task_id", StringID()),
    Column("lost_at", UtcDateTime),
)

table_use = Table(
    "weave_table_use",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("task_id", StringID(), primary_key=True),
    Column("table_id", String(16), primary_key=True, index=True),
    Column("writes", Boolean, primary_key=True),
    Column("how", String(16)),
    Column("columns_read", JSON),
    Column("guessed", JSON),
)

flow = Table(
    "weave_table_flow",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("task_id", StringID(), primary_key=True),
    Column("source_id", String(16), primary_key=True, index=True),
    Column("target_id", String(16), primary_key=True, index=True),
    Column("how", String(16), nullable=False),
    Column("pairs", JSON),
)

schedule = Table(
    "weave_schedule",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("seen", JSON, nullable=False),
)

# JSON that only the code which wrote it reads, so its shape needs no migration.
parse = Table(
    "weave_parse",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("parsed", LongText, nullable=False),
)

# Each DAG's part of the index, and what that was worked out from. The same holds for its JSON, which is null while a
# scan has yet to work it out.
known = Table(
    "weave_known",
    metadata,
    Column("dag_id", StringID(), primary_key=True),
    Column("version_at", UtcDateTime),
    Column("known", LongText),
    # A shard reads one DAG of each kind, and those that change its tables. The ids are apart by spaces.
    Column("kind", String(32)),
    Column("table_ids", LongText),
)

# What each channel has been told is wrong. The DAG is null where it is the scheduler or the scans.
incident = Table(
    "weave_incident",
    metadata,
    Column("channel", StringID(length=64), primary_key=True),
    Column("id", String(16), primary_key=True),
    Column("rule", String(64), nullable=False),
    Column("dag_id", StringID(), index=True),
    Column("task_id", StringID()),
    Column("column_name", Text),
    Column("opened_at", UtcDateTime, nullable=False),
    # The key of the snooze that has kept it from being told. Null once it has been.
    Column("snoozed_as", String(16)),
    Column("unsure_since", UtcDateTime),
    # The id of the finding that was not told because its cause was. Null once it has been.
    Column("symptom_id", String(16)),
)

# The outbox. A row is deleted once its channel has accepted it.
alert = Table(
    "weave_alert",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("channel", StringID(length=64), nullable=False, index=True),
    Column("incident", String(16), nullable=False),
    Column("rule", String(64), nullable=False),
    Column("dag_id", StringID(), index=True),
    Column("task_id", StringID()),
    Column("column_name", Text),
    Column("state", String(16), nullable=False),
    Column("message", LongText, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    sqlite_autoincrement=True,
)

# Nothing is sent to a channel before `not_before`: it is being sent to under `claim`, or is resting, or has failed.
channel = Table(
    "weave_channel",
    metadata,
    Column("name", StringID(length=64), primary_key=True),
    Column("not_before", UtcDateTime, nullable=False),
    Column("claim", String(32)),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
)
