"""echo.py TEXT HEX: fails unless the argument, the setting and both variables are all the text that HEX spells."""

import os
import sys

from pyspark import SparkContext  # type: ignore[import-not-found]


def variables(_: object) -> list[str]:
    return [os.environ["FROM_ENV"], os.environ["FROM_ENV_VARS"]]


context = SparkContext()
seen = [sys.argv[1], context.getConf().get("spark.text"), *variables(None)]
seen += context.parallelize([0], 1).flatMap(variables).collect()
assert seen == [bytes.fromhex(sys.argv[2]).decode()] * 6, seen
print("All text arrived unchanged")
