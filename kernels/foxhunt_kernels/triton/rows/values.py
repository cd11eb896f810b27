"""What a value in the function of one row becomes, in a kernel that takes a tile of rows at a time.

Axes of length 1 are dropped, so that a reshape between a row, a column and a vector is free. The `code` of a value is a
Triton expression. That of a weight is its load, so it is read again at each use and holds no registers in between.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import triton

from foxhunt_kernels.triton.loops import SMALLEST_DOT


def padded(size: int) -> int:
    return max(triton.next_power_of_2(size), SMALLEST_DOT)


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


class Vector(NamedTuple):
    """A block of `[tile, size]` if each row has its own, else `[size]`. A scalar has size 1, and lacks that axis."""

    code: str
    size: int
    per_row: bool
    line: int = 0  # after which it is known

    @property
    def columns(self) -> str:
        """The index of each element."""
        return f"tl.arange(0, {padded(self.size)})"

    @property
    def zero_padded(self) -> str:
        """Its padding holds anything, which must not enter a sum."""
        if self.size in (1, padded(self.size)):
            return self.code
        return f"tl.where({self.columns} < {self.size}, {self.code}, 0.0)"

    def beside(self, size: int) -> str:
        """In the shape that broadcasts against vectors of that size."""
        return f"{self.code}[:, None]" if self.per_row and self.size < size else self.code


class Matrix(NamedTuple):
    """One for the whole tile, padded with zeros."""

    code: str
    shape: tuple[int, ...]
    in_bfloat16: str | None = None  # for a weight: the load of a copy that is half the size
    is_sum: bool = False  # of the rows' own matrices, which is how a weight's gradient comes about
    line: int = 0

    @property
    def transposed(self) -> "Matrix":
        in_bfloat16 = self.in_bfloat16 and f"tl.trans({self.in_bfloat16})"
        return self._replace(code=f"tl.trans({self.code})", shape=self.shape[::-1], in_bfloat16=in_bfloat16)


class Product(NamedTuple):
    """How a matrix product is taken. It is summed in float32."""

    dtype: str  # of its operands
    is_precise: bool  # if not, float32 is cut to 10 bits of mantissa, as XLA does on a GPU

    def operand(self, value: Vector | Matrix) -> str:
        if isinstance(value, Matrix) and value.in_bfloat16 and self.dtype == "bfloat16":
            return value.in_bfloat16
        code = value.code if isinstance(value, Matrix) else value.zero_padded
        return f"{code}.to(tl.{self.dtype})"

    def of(self, left: str, right: str) -> str:
        return f"tl.dot({left}, {right}, input_precision='{'tf32x3' if self.is_precise else 'tf32'}')"

    def in_xla(self, left: jax.Array, right: jax.Array) -> jax.Array:
        precision = "highest" if self.is_precise else None
        return jnp.dot(left, right, precision=precision, preferred_element_type=jnp.float32)


class Outer(NamedTuple):
    """Each row's outer product of two vectors. Only their sum is ever formed, which is one matrix product."""

    left: Vector
    right: Vector
    product: Product

    @property
    def transposed(self) -> "Outer":
        return self._replace(left=self.right, right=self.left)

    @property
    def summed(self) -> Matrix:
        left, right = (self.product.operand(without_spare_rows(side)) for side in (self.left, self.right))
        code = self.product.of(f"tl.trans({left})", right)
        return Matrix(code, (self.left.size, self.right.size), is_sum=True, line=max(self.left.line, self.right.line))


Value = Vector | Matrix | Outer


def without_spare_rows(vector: Vector) -> Vector:
    """With zeros in the rows of the last tile that lie past the end."""
    is_row = Vector("is_row", 1, per_row=True).beside(vector.size)
    return vector._replace(code=f"tl.where({is_row}, {vector.code}, 0.0)", per_row=True)
