"""What database drivers say of their connections."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ACTIVE, _IN_TRANSACTION, _IN_ERROR = 1, 2, 3  # libpq's transaction statuses


def in_transaction(connection: Any) -> bool | None:
    """None if we cannot ask that driver."""
    if hasattr(connection, "is_in_transaction"):  # asyncpg
        return not connection.is_closed() and bool(connection.is_in_transaction())
    status = getattr(getattr(connection, "info", None), "transaction_status", None)  # psycopg
    if status is not None:
        return status in (_ACTIVE, _IN_TRANSACTION, _IN_ERROR)
    return getattr(connection, "in_transaction", None)
