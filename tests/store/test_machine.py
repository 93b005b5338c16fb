from tests.store.machine import StoreMachine, run


def test_the_store_agrees_with_a_simple_model(server):
    run(StoreMachine, server)
