"""Parses SQL and GraphQL to tell whether it only reads, or writes."""

import logging
import re
from functools import lru_cache
from typing import Literal

Effect = Literal["reads", "writes"]
# The parsers take long to load, so text that cannot be theirs is turned away first.
_MAYBE_SQL = re.compile(
    r"\s*(--.*\n\s*|/\*[\s\S]*?\*/\s*|\(\s*)*(select|with|insert|update|delete|merge|replace|upsert|create|drop|alter"
    r"|truncate|grant|revoke|call|exec|execute|begin|show|describe|explain|values|copy)\s",
    re.IGNORECASE,
)
_MAYBE_GRAPHQL = re.compile(r"\s*(#.*\n\s*)*(\{|(query|mutation|subscription|fragment)\b)")
_DIALECTS = ("postgres", "mysql", "sqlite", "tsql")
_MAX_LENGTH = 100_000  # characters

logging.getLogger("sqlglot").addHandler(logging.NullHandler())  # it warns of each statement that it only half knows


@lru_cache(maxsize=1024)
def sql_effect(text: str) -> Effect | None:
    """Returns whether SQL reads or writes, or None if the text is not SQL or is too long to parse."""
    if len(text) > _MAX_LENGTH or not _MAYBE_SQL.match(text):
        return None
    import sqlglot
    from sqlglot import exp

    for dialect in _DIALECTS:
        try:
            statements = [statement for statement in sqlglot.parse(text, read=dialect) if statement]
        except (sqlglot.errors.SqlglotError, RecursionError):
            continue
        if any(isinstance(statement, exp.Command) for statement in statements):
            continue  # this dialect took the words in without understanding them
        readers = (exp.Query, exp.Show, exp.Describe, exp.Values, exp.Transaction, exp.Commit)
        writers = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into)
        only_reads = all(isinstance(statement, readers) and not statement.find(*writers) for statement in statements)
        return "reads" if only_reads else "writes"
    return None


@lru_cache(maxsize=1024)
def graphql_effect(text: str) -> Effect | None:
    """Returns whether GraphQL reads or writes, or None if the text is not GraphQL or is too long to parse."""
    if len(text) > _MAX_LENGTH or not _MAYBE_GRAPHQL.match(text):
        return None
    import graphql

    try:
        document = graphql.parse(text, no_location=True)
    except (graphql.GraphQLError, RecursionError):
        return None
    operations = [part.operation for part in document.definitions if isinstance(part, graphql.OperationDefinitionNode)]
    return "writes" if graphql.OperationType.MUTATION in operations else "reads"
