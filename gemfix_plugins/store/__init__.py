"""The store: what a model has answered, by example, draw and coalition.

``docs/files.md`` is the specification of its file.
"""

from gemfix_plugins.store.database import Database, Record, Store
from gemfix_plugins.store.fingerprints import fingerprint
from gemfix_plugins.store.history import History
from gemfix_plugins.store.keys import Keys, keys_of, read_keys
from gemfix_plugins.store.section import Section
from gemfix_plugins.store.staleness import ChangedModelError, require_unchanged

__all__ = [
    "ChangedModelError",
    "Database",
    "History",
    "Keys",
    "Record",
    "Section",
    "Store",
    "fingerprint",
    "keys_of",
    "read_keys",
    "require_unchanged",
]
