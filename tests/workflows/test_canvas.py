import asyncio
import random
from datetime import date
from decimal import Decimal

import pytest

from relay import (
    ConfigurationError,
    JobCancelled,
    JobFailed,
    WrongState,
    chain,
    chord,
    group,
    hookimpl,
    send_all,
)
from relay.store.batches import MAX_DEPTH


def result(shop, canvas):
    workflow = canvas.delay()
    shop.drain()
    return workflow.get(0)


def test_celerys_spellings(shop):
    add, echo = shop.add, shop.echo
    assert result(shop, chain(add.s(1, 2), add.s(10))) == 13
    assert result(shop, add.s("a", "b") | add.s("c") | (add.s("d") | add.s("e"))) == "abcde"
    assert result(shop, add.s(1, 2) | add.si(5, 5) | add.s(b=1)) == 11
    assert result(shop, chain([echo.s(1), echo.s(2).set(immutable=True)])) == 2
    assert result(shop, group(add.s(n, n) for n in range(3))) == [0, 2, 4]
    assert result(shop, group(group(echo.s(1), echo.s(2)), echo.s(3))) == [1, 2, 3]
    assert result(shop, echo.s(1) | group(add.s(1), add.s(2) | add.s(3)) | echo.s()) == [2, 6]
    assert result(shop, chord([echo.s(1)], add.s([2]) | add.s([3]))) == [1, 2, 3]
    assert result(shop, chord([], echo.s())) == []
    started = [
        chord([echo.s(1)])(echo.s()),
        chain(add.s([]), echo.s())([1]),
        group(add.s(0)).apply_async((1,)),
        add.s([]).apply_async(([1],), queue="other"),
        asyncio.run(group(echo.s(1)).adelay()),
    ]
    shop.drain()
    assert [handle.get(0) for handle in started] == [[1]] * 5
    assert asyncio.run(shop.batch(started[0].id).aget(0)) == [1]


def test_options_reach_every_step_but_the_start_is_delayed_once(shop):
    steps = group(shop.echo.s(1), shop.echo.s(2)) | shop.echo.s()
    workflow = steps.apply_async(countdown=60, queue="slow")
    shop.jobs.assert_enqueued(shop.echo, count=2, countdown=60, queue="slow")
    shop.jobs.advance(60)
    assert shop.drain("slow") == 3
    assert workflow.get(0) == [1, 2]
    step = shop.echo.s(1)
    step.set(queue="set")
    step.delay()
    shop.jobs.assert_enqueued(shop.echo, queue="set")


def test_results_keep_their_order_and_types(shop):
    values = [Decimal("1.10"), (1, {2}), None, b"\xff", {"first": 1, "count": 2}, float("inf")]
    members = [shop.echo.s(v).set(countdown=9 - n) for n, v in enumerate(values)]
    workflow = chord(members, shop.echo.s().set(ignore_result=True)).delay()
    shop.jobs.advance(9)
    shop.drain()
    assert repr(workflow.get(0)) == repr(values)


@pytest.mark.parametrize("value", [None, 7, 2**70, 'é\\/"\n\0😀', "long" * 300, (Decimal(1),)])
def test_a_result_of_any_size_passes_down_a_chain(shop, value):
    assert repr(result(shop, shop.echo.s(value) | shop.echo.s() | shop.echo.s())) == repr(value)


def test_a_class_is_known_from_either_tasks_annotation(shop):
    @shop.task
    async def due(invoices):
        return [invoice.due for invoice in invoices]

    assert result(shop, chord([shop.invoice.s(1)], due.s())) == [date(2030, 1, 2)]
    assert result(shop, group(shop.invoice.s(7))) == [shop.Invoice(7, date(2030, 1, 2))]

    def paint(number, colour: shop.Colour):
        return [number, colour.name]

    assert result(shop, shop.echo.s(1) | shop.task(paint).s(shop.Colour.RED)) == [1, "RED"]


def test_results_outlast_retention_while_a_step_needs_them(shop):
    early = shop.echo.s("early").set(retention=0)
    workflow = chord([early, shop.echo.s("late").set(countdown="200d")], shop.echo.s()).delay()
    shop.drain()
    shop.jobs.advance("200d")
    shop.drain()
    assert workflow.get(0) == ["early", "late"]


def test_large_results_arrive_whole(shop):
    @shop.task
    def text(letter):
        return letter * 700_000

    assert result(shop, group(text.s(letter) for letter in "abcde")) == list(map(text, "abcde"))


def test_a_failed_step_ends_the_workflow_and_running_it_again_resumes(shop):
    shop.broken |= {"a", "b"}
    slow = shop.echo.s(0).set(countdown=60)
    members = [slow, *(shop.echo.s(1) | shop.fragile.s(name) | shop.add.s(1) for name in "ab")]
    workflow = chord(members, shop.echo.s()).delay()
    shop.drain()
    for name in "ab":
        # The first time, before the slow member has ended.
        with pytest.raises(JobFailed, match=f"{name} broke on 1") as failure:
            workflow.get(0)
        shop.jobs.advance(60)
        shop.drain()
        assert workflow.state == "archived"
        shop.broken.remove(name)
        shop.inspector.run(failure.value.job_id)
        shop.drain()
    assert workflow.get(0) == [0, 2, 2]


@pytest.mark.parametrize("way", ["workflow", "cancel", "delete", "expire", "duplicate"])
def test_a_step_that_never_runs_ends_the_workflow(shop, way):
    step = shop.echo.si(2).set(queue="idle", expires=5, unique=True)
    if way == "duplicate":
        step.delay()
    workflow = (shop.echo.s(1) | group(step) | shop.note.s() | group(shop.note.s())).delay()
    shop.drain("default")
    [waiting] = shop.jobs.enqueued()
    if way == "workflow":
        assert workflow.cancel()
    elif way == "cancel":
        shop.relay.job(waiting.id).cancel()
    elif way == "delete":
        shop.inspector.rm(waiting.id)
    shop.jobs.advance(6)
    shop.drain()
    with pytest.raises(JobCancelled):
        workflow.get(0)
    assert (workflow.state, shop.calls) == ("cancelled", [])


def test_get_still_raises_when_the_failed_step_is_deleted(shop):
    shop.broken.add("fragile")
    workflow = (shop.fragile.s(1) | shop.note.s()).delay()
    shop.drain()
    [failed] = workflow.status().failed_ids
    shop.inspector.rm(failed)
    with pytest.raises(JobFailed, match="left the archive"):
        workflow.get(0)


def test_a_secret_stays_sealed_in_every_step_that_it_reaches(shop):
    secret = "4111-1111-1111-1111"
    first = shop.echo.s(secret).set(encrypt=True)
    shop.broken.add("fragile")
    workflow = (group(first, shop.echo.s("x")) | shop.echo.s() | shop.fragile.s()).delay()
    stored = [repr(shop.keys())]
    shop.drain()
    with pytest.raises(JobFailed) as failure:
        workflow.get(0)
    assert secret in failure.value.error_message and secret not in str(failure.value)
    shop.broken.clear()
    shop.inspector.run(failure.value.job_id)
    shop.drain()
    assert workflow.get(0) == [secret, "x"]
    stored.append(repr(shop.keys()))
    assert "staged:" in stored[0] and "results:" in stored[1]
    assert secret not in "".join(stored)


def test_a_key_cannot_depend_on_the_result_before(shop):
    for options in (
        {"unique": True},
        {"order_key": lambda a, b: a},
        {"fair_key": lambda a: f"tenant {a}"},
        {"unique": True, "unique_key": lambda a: a["id"]},
    ):
        with pytest.raises(ConfigurationError, match="not known yet"):
            (shop.echo.s(1) | shop.add.s(2).set(**options)).delay()
    assert result(shop, shop.echo.s(1) | shop.add.s(2).set(order_key=lambda a, b: b)) == 3


def test_mistakes_are_named_before_anything_is_stored(shop):
    with pytest.raises(TypeError, match="too many positional"):
        (shop.echo.s(1) | shop.add.s(1, 2)).delay()
    with pytest.raises(TypeError, match="must be a signature, not Task"):
        shop.echo.s(1) | shop.echo
    with pytest.raises(ConfigurationError, match="at least one step"):
        chain()
    with pytest.raises(ConfigurationError, match="for one job"):
        group(shop.echo.s(1)).apply_async(task_id="x")
    with pytest.raises(ConfigurationError, match="countdown"):
        group(shop.echo.s(1)).apply_async(contdown=1)
    assert shop.keys() == {}


def test_nesting_has_a_limit_and_length_has_none(shop):
    nested, expected = shop.echo.s(1), 1
    for _ in range(MAX_DEPTH // 2):
        nested, expected = chain(group(nested)), [expected]
    assert result(shop, nested) == expected
    with pytest.raises(ConfigurationError, match="at most 32 deep"):
        group(nested)
    long = shop.echo.s(0)
    for _ in range(600):
        long |= shop.add.s(1)
    assert result(shop, long) == 600


@pytest.mark.parametrize("seed", range(15))
def test_any_workflow_gives_what_plain_calls_would(shop, seed):
    dice = random.Random(seed)

    @shop.task
    def pair(before, label):
        return [len(repr(before)), label]

    def make(depth, kind):
        """A workflow, and a function that computes the same from its input."""
        if depth == 0 or dice.random() < 0.2:
            label = dice.randrange(1000)
            if dice.random() < 0.2:
                return pair.si(0, label), lambda _: pair(0, label)
            return pair.s(label).set(countdown=dice.randrange(3)), lambda fed: pair(fed, label)
        other = group if kind is chain else chain
        parts = [make(depth - 1, other) for _ in range(dice.randint(kind is chain, 3))]

        def compute(fed):
            if kind is group:
                return [function(fed) for _, function in parts]
            for _, function in parts:
                fed = function(fed)
            return fed

        return kind(part for part, _ in parts), compute

    canvas, compute = make(4, dice.choice([chain, group]))
    workflow = (shop.echo.s("start") | canvas).delay()
    while shop.drain() or shop.jobs.enqueued():
        shop.jobs.advance(1)
    assert workflow.get(0) == compute("start")


class Transaction:
    def __init__(self):
        self.held = []

    @hookimpl
    def relay_hold_for_commit(self, held):
        if held.requested:
            self.held.append(held)
        return held.requested


def test_on_commit_holds_the_whole(shop):
    shop.relay.plugins.register(transaction := Transaction())
    workflow = (shop.echo.s(1) | shop.note.s()).delay_on_commit()
    by_step = (shop.echo.s(2) | shop.note.s().set(on_commit=True)).delay()
    with shop.batch(on_commit=True) as batch, shop.batch() as child:
        child.add(shop.note.s(3))
    with shop.batch(on_success=shop.note.s(4).set(on_commit=True)):
        pass
    dropped = group(shop.note.s("dropped")).delay_on_commit()
    assert dropped.cancel()
    assert shop.keys() == {}
    for handle in (workflow, by_step, batch, child):
        with pytest.raises(WrongState, match="until the transaction commits"):
            handle.status()
    send_all(transaction.held)
    shop.drain()
    assert sorted(shop.calls) == [1, 2, 3, 4]
    with pytest.raises(WrongState, match="dropped"):
        dropped.get()
