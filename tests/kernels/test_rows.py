import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foxhunt_kernels as kernels

pytestmark = pytest.mark.parametrize("backend", ["triton"], indirect=True)

WEIGHTS = np.float32([[1, 0], [0, 2], [1, 1]])
BATCHES = np.float32([[[9, 9, 9], [9, 9, 9]], [[1, 2, 3], [0, 1, 0]]])


def test_it_averages_the_gradient_over_the_rows_of_the_chosen_batch_and_keeps_their_outputs(backend):
    def function(weights, row):
        return jax.grad(lambda weights: jnp.sum(row @ weights))(weights), row @ weights

    gradient, outputs = jax.jit(lambda: kernels.over_rows(function, WEIGHTS, BATCHES, batch=1))()

    assert gradient.tolist() == [[0.5, 0.5], [1.5, 1.5], [1.5, 1.5]]
    assert outputs.tolist() == [[4, 7], [0, 2]]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda weights, row: jnp.sin(row), "sin"),
        (lambda weights, row: jnp.exp(weights), "exp"),
        (lambda weights, row: (row[:, None] @ row[None]) @ row, "dot_general"),
    ],
)
def test_an_operation_that_the_kernel_lacks_is_refused_by_name(backend, function, name):
    with pytest.raises(NotImplementedError, match=name):
        kernels.over_rows(lambda weights, row: (function(weights, row), ()), WEIGHTS, BATCHES)


def test_the_gradient_of_a_large_weight_is_the_mean_of_the_outer_products_of_its_rows(backend):
    inputs = np.arange(2 * 40, dtype=np.float32).reshape(1, 2, 40)
    outputs = np.float32([[np.ones(30), np.arange(30)]])

    def function(weights, row):
        return jax.grad(lambda weights: row[0] @ weights @ row[1])(weights), ()

    gradient, _ = jax.jit(lambda: kernels.over_rows(function, np.ones((40, 30), np.float32), (inputs, outputs)))()

    assert gradient.tolist() == (inputs[0].T @ outputs[0] / 2).tolist()
