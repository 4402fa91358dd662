"""Runs statements in one client, for the Go tests beside this file.

Usage: python driver.py pyiceberg | duckdb | spark KEY=VALUE...

Each line of input is a JSON string: Python for PyIceberg, and SQL for the others.
Each line of output is {"result": TEXT} or {"error": TEXT}. Rows are parted by
semicolons, and their values by spaces.
"""

import ast
import json
import os
import sys
from collections.abc import Callable, Iterable
from importlib.resources import files

Run = Callable[[str], str]


def text(rows: Iterable[Iterable[object]]) -> str:
    return "; ".join(" ".join(str(value) for value in row) for row in rows)


def pyiceberg() -> Run:
    scope: dict[str, object] = {}

    def run(source: str) -> str:
        module = ast.parse(source)
        last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, "<test>", "exec"), scope)
        return str(eval(ast.unparse(last), scope)) if last else ""

    return run


def duckdb() -> Run:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    # The wheels hold DuckDB's own extensions, whose signatures it checks here.
    for name in ("avro", "httpfs", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        db.load_extension(str(folder / f"{name}.duckdb_extension"))
    return lambda sql: text(db.execute(sql).fetchall())


def spark(*settings: str) -> Run:
    from pyspark.sql import SparkSession

    session = SparkSession.builder.config(map=dict(s.split("=", 1) for s in settings)).getOrCreate()
    return lambda sql: text(session.sql(sql).collect())


def main() -> None:
    # A client's own printing goes with its log.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    clients: dict[str, Callable[..., Run]] = {"pyiceberg": pyiceberg, "duckdb": duckdb, "spark": spark}
    run = clients[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        try:
            answer = {"result": run(json.loads(line))}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
