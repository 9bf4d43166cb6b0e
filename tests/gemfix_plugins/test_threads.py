from threadpoolctl import ThreadpoolController

from gemfix_plugins.threads import one_blas_thread


def test_overlapping_users_restore_the_thread_count():
    blas = ThreadpoolController().select(user_api="blas")
    first, second = one_blas_thread(), one_blas_thread()
    with blas.limit(limits=2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert min(pool["num_threads"] for pool in blas.info()) == 1
        second.__exit__(None, None, None)
        assert {pool["num_threads"] for pool in blas.info()} == {2}
