"""Runs each line of the input as Spark SQL, and answers with a line: the error, or nothing.

Usage: python spark.py CATALOG_URI RUNTIME_JAR

The catalog is attached twice: as "plain", and as "careful" with rest-catalog-purge.
"""

import json
import os
import sys

from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraClassPath": sys.argv[2],
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.catalog.careful.rest-catalog-purge": "true",
}
for name in ("plain", "careful"):
    settings[f"spark.sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
    settings[f"spark.sql.catalog.{name}.type"] = "rest"
    settings[f"spark.sql.catalog.{name}.uri"] = sys.argv[1]
    settings[f"spark.sql.catalog.{name}.cache-enabled"] = "false"
spark = SparkSession.builder.config(map=settings).getOrCreate()

for statement in sys.stdin:
    try:
        spark.sql(statement).collect()
        failure = ""
    except Exception as error:
        failure = str(error)
    print(json.dumps(failure), flush=True)
spark.stop()
