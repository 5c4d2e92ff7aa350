"""A job that fails: its task needs a module that was not shipped with it."""

from importlib import import_module

from pyspark import SparkContext  # type: ignore[import-not-found]

SparkContext().parallelize([7], 1).map(lambda order: import_module("pricing").total(order)).count()
