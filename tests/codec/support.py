import dataclasses
from datetime import datetime, time

import msgspec

from relay.codec import CallShape, Codec


def shape_for(annotation):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation, "return": annotation}
    return CallShape(handler, "shop.handler")


def through_json(tree):
    return msgspec.json.decode(msgspec.json.encode(tree))


def store(value, annotation=object, codec=None):
    args, _, _ = (codec or Codec()).pack_arguments((value,), {}, shape_for(annotation))
    return through_json(args)[0]


def load(tree, annotation=object, codec=None, **options):
    return (codec or Codec()).unpack_arguments([tree], {}, shape_for(annotation), **options)[0][0]


def arrivals(value, annotation=object, codec=None):
    """The value as it arrives by position, by keyword and as a result."""
    codec, shape = codec or Codec(), shape_for(annotation)
    for call in [((value,), {}), ((), {"value": value})]:
        args, kwargs, tagged = through_json(codec.pack_arguments(*call, shape))
        if tagged:
            args, kwargs = codec.unpack_arguments(args, kwargs, shape)
        yield args[0] if args else kwargs["value"]
    yield codec.unpack_result(through_json(codec.pack_result(value, shape)), shape)


def exact(value):
    """A form that compares equal only if types, order, signs, zones and folds do too."""
    if isinstance(value, list | tuple):
        inner = tuple(map(exact, value))
    elif isinstance(value, set | frozenset):
        inner = frozenset(map(exact, value))
    elif isinstance(value, dict):
        inner = exact(list(value.items()))
    elif dataclasses.is_dataclass(value):
        inner = exact([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, datetime | time):
        inner = (value.isoformat(), value.fold, getattr(value.tzinfo, "key", None))
    else:
        inner = value if type(value) is int else repr(value)
    return type(value), inner


def assert_travels(value, annotation=object, codec=None):
    assert [exact(arrived) for arrived in arrivals(value, annotation, codec)] == [exact(value)] * 3
