"""The typed dictionaries in a `Result`, and the JSON Schemas that `python -m tools.generate_docs` writes.

The dictionaries come from `typing_extensions`, since pydantic cannot describe those of Python 3.11's own `typing`.
"""
