"""Tables: pandas and Polars frames as inputs, private joins, filters and group statistics."""

from tercet.api import bundles
from tercet.tables import inputs
from tercet.tables.combining import concat, join
from tercet.tables.table import Table

bundles.ADAPTERS.append(inputs.adapted)
bundles.FROM_OUTLINE[inputs.TableInput.kind] = inputs.from_outline

__all__ = ["Table", "concat", "join"]
