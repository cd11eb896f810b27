import time
from concurrent.futures import ThreadPoolExecutor

from foxhunt_kernels.memo import computed_once


def test_threads_that_ask_at_once_get_the_one_value_that_is_kept():
    @computed_once
    def compile_slowly(name):
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(compile_slowly, ["step"] * 4))

    assert all(value is compile_slowly("step") for value in values)
