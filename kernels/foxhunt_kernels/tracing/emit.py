"""Writes a program in a target language, given that language's operator table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from foxhunt_kernels.tracing.program import Branch, Operation, Statement, Value


class Language(Protocol):
    def template(self, operation: Operation) -> str:
        """The line for `operation`, with its operands as `{0}`, `{1}` and `{2}`. A KeyError if there is none."""

    def operand(self, value: Value) -> str:
        """A variable's name, or a constant's literal."""

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        """Lines that run `body` and the merges if any lane's condition holds, and else keep the old values."""


def emit(body: Sequence[Statement], language: Language) -> Iterator[str]:
    """The lines of `body` in `language`."""
    for statement in body:
        if isinstance(statement, Branch):
            yield from language.branch(statement, list(emit(statement.body, language)))
        else:
            yield _line(statement, language)


def _line(operation: Operation, language: Language) -> str:
    try:
        template = language.template(operation)
    except KeyError:
        dtypes = ", ".join(operand.dtype for operand in operation.operands)
        raise NotImplementedError(f"No kernel has {operation.primitive}({dtypes}); use the xla back end.") from None
    return template.format(*map(language.operand, operation.operands))
