"""Written tables, read back without the project's own reader."""

import csv

import openpyxl


def csv_rows(path, separator=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def sheet_rows(path):
    """The rows of each sheet."""
    return [list(map(list, sheet.values)) for sheet in openpyxl.load_workbook(path)]


def rows_of(path):
    return csv_rows(path) if path.suffix == ".csv" else sheet_rows(path)[0]
