import gc

import rewrites


def test_one_full_collection_is_put_off_and_no_more():
    usual, callbacks = gc.get_threshold(), list(gc.callbacks)
    with rewrites.enabled():
        gc.collect(1)
        assert gc.get_threshold() == (*usual[:2], 10 * usual[2])
        gc.collect()
        assert gc.get_threshold() == usual
    with rewrites.enabled():
        pass
    assert (gc.get_threshold(), gc.callbacks) == (usual, callbacks)


def test_thresholds_that_the_user_sets_meanwhile_stay():
    usual = gc.get_threshold()
    with rewrites.enabled():
        gc.set_threshold(900, 9, 9)
    chosen = gc.get_threshold()
    gc.set_threshold(*usual)
    assert chosen == (900, 9, 9)
