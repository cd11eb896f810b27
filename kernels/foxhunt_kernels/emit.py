"""Writes a program in a target language, given that language's operator table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from foxhunt_kernels.program import Branch, Operation, Statement, Value


class Language(Protocol):
    def template(self, operation: Operation) -> str:
        """The line for `operation`, with its operands as `{0}`, `{1}` and `{2}`. A KeyError if there is none."""

    def spell(self, value: Value) -> str: ...

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        """Lines that run `body` and the merges if any lane's condition holds, and else keep the old values."""


def emit(body: Sequence[Statement], language: Language) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, Branch):
            yield from language.branch(statement, list(emit(statement.body, language)))
            continue
        try:
            template = language.template(statement)
        except KeyError:
            dtypes = ", ".join(operand.dtype for operand in statement.operands)
            raise NotImplementedError(f"No kernel has {statement.primitive}({dtypes}); use the xla back end.") from None
        yield template.format(*map(language.spell, statement.operands))
